// Weights are rewritten once, by the set-up program, as the very tiles that their kernel loads.
#pragma once

#include <map>
#include <vector>

#include "mapping/tile_plan.hpp"

namespace tilery::compiler {

/// A kernel ready for the code generator. Its plan points into its problem, so it does not move.
struct MappedKernel {
  MappedKernel(Problem unmapped, Mapping chosen, const arch::ChipSpec& chip);
  MappedKernel(const MappedKernel&) = delete;
  MappedKernel& operator=(const MappedKernel&) = delete;

  Problem problem;
  Mapping mapping;
  TilePlan plan;
};

class Packer {
 public:
  explicit Packer(std::vector<Buffer>& buffers) : buffers_(buffers) {}

  /// Gives each packed tile of `kernel` a buffer, and returns the set-up kernels that fill the new
  /// ones. A weight that is tiled alike by several kernels is packed once.
  std::vector<std::pair<Problem, Mapping>> pack(MappedKernel& kernel);

 private:
  std::vector<Buffer>& buffers_;
  std::map<std::vector<Shape>, int> known_;
};

}  // namespace tilery::compiler
