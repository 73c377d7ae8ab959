// Where a kernel's semaphores are taken and given, which is the same on every core.
#pragma once

#include <array>
#include <vector>

#include "schedule/nest/tile_plan.hpp"

namespace tilery::compiler {

struct Handshake {
  int64_t wait = 0;
  int64_t signal = 0;
};

/// A tile that passes between engines has two semaphores: `free` counts the copies that its writer
/// may fill, and `full` those that its readers may use. Each side takes one before its first step
/// and gives the other after its last. When that step is in a deeper loop than the tile, an
/// instruction beside the loop does it.
struct Protocol {
  Protocol(const TilePlan& plan, const Mapping& mapping);

  std::vector<Handshake> steps;
  std::vector<std::array<Handshake, arch::kEngines>> around;  ///< each loop, on each engine
  std::vector<int64_t> free;  ///< of each tile, as a mask; 0 if it is not handed over
  std::vector<int64_t> full;  ///< likewise
  int next_semaphore;         ///< the first that it leaves unused
};

}  // namespace tilery::compiler
