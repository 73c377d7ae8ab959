// How a collective is best done, and what it then takes. The planner prices it by the formulas that
// choose its program. docs/interconnect.md gives them.
#pragma once

#include <optional>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/primitives.hpp"

namespace tilery::compiler {

/// A tensor is a block for each member of the group. A collective scatters the blocks to their
/// members, or gathers them, or does both; and each core takes some tiles of every block.
struct CollectiveAlgorithm {
  enum class Method : uint8_t {
    direct,  ///< each member sends to every other
    ring,    ///< each passes on what it gets; even cores forwards, and odd ones backwards
  };

  Method scatter = Method::direct;
  Method gather = Method::direct;
  /// An all-reduce in which each member gathers whole operands, and sums them all.
  bool is_one_shot = false;
  /// If not 0, it goes along the rows of a torus, which have so many members, and along the
  /// columns. Every other pair of cores takes the columns first.
  int64_t row_length = 0;

  int64_t cores = 1;
  int64_t block = 0;  ///< in bytes, as are the next two
  int64_t tile = 0;
  int64_t inbox = 0;  ///< where addends arrive

  double cycles = 0;
  double latency = 0;  ///< of those, for one signal to the furthest member that it sends to
  /// After its last load of a scatter or a gather, a core waits at least so long for the others.
  double idle = 0;
  /// Whether the wait for the others to be ready is worth hiding, which holds its memory longer.
  bool announces_early = false;
};

/// `bytes` are those of its operand or its result, whichever is larger.
CollectiveAlgorithm choose_algorithm(const ir::Collective& collective, int64_t bytes,
                                     const arch::ChipSpec& chip);

/// From the end of the kernel before it to its own. A `receive` costs nothing beside its `send`.
double collective_cycles(const ir::Collective& collective, int64_t bytes,
                         const arch::ChipSpec& chip);

/// For an all-reduce whose operand a product of `product_cycles` scatters as it makes it, in blocks
/// of `block` bytes. Its `cycles` are those that it adds to the product's. Nothing if that gains
/// little.
std::optional<CollectiveAlgorithm> overlapped_algorithm(const ir::Collective& collective,
                                                        int64_t bytes, int64_t block,
                                                        double product_cycles,
                                                        const arch::ChipSpec& chip);

/// As `collective_cycles`, where nothing else reads the operand, and the kernel just before is the
/// product that makes it, which would take `product_cycles` at the arrays' peak.
double collective_cycles_after_product(const ir::Collective& collective, int64_t bytes,
                                       double product_cycles, const arch::ChipSpec& chip);

}  // namespace tilery::compiler
