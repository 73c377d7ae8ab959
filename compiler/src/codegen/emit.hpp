// Writes mapped kernels as instructions.
#pragma once

#include <vector>

#include "mapping/staging.hpp"
#include "tilery/compiler/executable.hpp"
#include "tilery/compiler/program_builder.hpp"

namespace tilery::compiler {

/// One program for all the cores. Kernels are separated by a barrier, so each starts with idle
/// engines, a free scratchpad and all its semaphores at 0.
class CodeWriter {
 public:
  CodeWriter(const std::vector<Buffer>& buffers, const arch::ChipSpec& chip)
      : buffers_(buffers), cores_(chip.core.count) {}

  void add(const Phases& phases);
  Executable::Code finish();

 private:
  void add_phase(const MappedKernel& kernel);

  const std::vector<Buffer>& buffers_;
  std::vector<ProgramBuilder> cores_;
  std::vector<Executable::Kernel> kernels_;
};

}  // namespace tilery::compiler
