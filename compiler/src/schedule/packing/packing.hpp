// An operand can be rewritten as a row of the very tiles that its kernel loads, so that each tile
// is one sequential read. The set-up program does that to weights.
#pragma once

#include <map>
#include <vector>

#include "schedule/nest/mapped_kernel.hpp"

namespace tilery::compiler {

class WeightPacker {
 public:
  WeightPacker(std::vector<Buffer>& buffers, const arch::ChipSpec& chip)
      : buffers_(buffers), chip_(chip) {}

  /// Gives a buffer to each packed tile that has none, and returns the set-up kernels that fill the
  /// new ones. A weight that several kernels tile alike is packed once.
  std::vector<Phases> pack(MappedKernel& kernel);

 private:
  std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  std::map<std::vector<Shape>, int> known_;
};

}  // namespace tilery::compiler
