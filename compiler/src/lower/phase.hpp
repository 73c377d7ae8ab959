// One kernel, or one part of a variant, with every choice made.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cost/model.hpp"
#include "kernel/kernel.hpp"

namespace tilery::compiler {

/// How a phase shares the scratchpad with the one before it.
struct TilePlacement {
  int64_t top = 0;          ///< if not 0, its tiles lie below this address rather than from 0 up
  int op = -1;              ///< the load whose first tiles are prefetched
  int64_t prefetched = 0;   ///< at most so many
  int64_t early_bytes = 0;  ///< of them on each core before the phase begins; the rest just after
  int64_t room = 0;         ///< its tiles may spread over so many bytes, if they take fewer
  /// If not 0, they are prefetched during the collective so many phases before it.
  size_t during = 0;
};

/// Buffers that lie in the scratchpads, with the address there of their element 0 on each core.
using Residents = std::map<int, Shape>;

/// A weight that a phase loads as a row of finished tiles. Those follow each other in row-major
/// order. Each is dense, has its full size even at a ragged edge, and is padded to four bytes.
struct PackedWeight {
  Term load;  ///< with no guard, over the tile's axes from the outermost
  Shape extents;
  Shape tile;
  std::string source;
  int copy = -1;  ///< the buffer of the tiles, once it has one
};

struct Phase {
  /// Verifies the program, and prices it.
  Phase(Kernel computed, tile::Program tiled, std::string line, const arch::ChipSpec& chip);

  Kernel kernel;
  tile::Program program;  ///< of hand-written code, only the cores
  std::string kind;       ///< the report calls it this, and a number
  std::string summary;    ///< the report's line
  Cost cost;
  /// The bytes of scratchpad that it takes, which begin at 0 unless it is placed otherwise.
  int64_t scratchpad_bytes;
  int64_t ceiling;  ///< from this address up, the scratchpad holds resident buffers
  Residents residents;
  std::vector<PackedWeight> packed;  ///< number `i` is in the buffer `-1 - i` until it is given one
  TilePlacement placement;
};

/// One entry of the report.
using Phases = std::vector<Phase>;

/// After which the report names them.
const Phase& costliest(const Phases& phases);

}  // namespace tilery::compiler
