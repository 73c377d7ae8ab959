// Picks one way to run each kernel.
#pragma once

#include "mapping/mapper.hpp"

namespace tilery::compiler {

class Chooser {
 public:
  Chooser(std::vector<Buffer>& buffers, const arch::ChipSpec& chip, bool pack_weights)
      : buffers_(buffers), chip_(chip), mapper_(buffers, chip, pack_weights) {}

  /// The phases of the fastest form; none if no form fits a core.
  Phases choose(const Kernel& kernel);

 private:
  std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  Mapper mapper_;
};

}  // namespace tilery::compiler
