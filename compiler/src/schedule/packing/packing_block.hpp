// The piece of a weight that a core packs at a time. It is loaded in the runs in which it lies,
// rearranged in the scratchpad, and stored in the runs of the row of tiles, so a block may be
// several tiles or part of one.
#pragma once

#include <optional>
#include <vector>

#include "kernel/kernel.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::compiler {

struct PackingBlock {
  /// The `end` of a dimension of the load or the store, which nears as the loops go on.
  struct Bound {
    bool is_load = false;
    size_t dimension = 0;
    int64_t first = 0;
  };

  struct Loop {
    int64_t count = 1;
    /// Of the source's address, the target's (both in bytes), then each bound.
    std::vector<int64_t> steps;
  };

  /// Addresses are relative: to the buffers, and to the room that one block has in the scratchpad.
  arch::Copy load;
  std::optional<arch::Vector> shuffle;  ///< none if the load leaves it in order
  arch::Copy store;
  int64_t room = 0;  ///< bytes
  std::vector<Bound> bounds;
  std::vector<Loop> loops;  ///< outermost first
  double cycles = 0;        ///< roughly, for each block while every core works
};

/// `copy` loads the weight, over the tile's axes from the outermost. Two blocks fit a scratchpad.
PackingBlock choose_block(const Kernel& copy, const Shape& tile, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
