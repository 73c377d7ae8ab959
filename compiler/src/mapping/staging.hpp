// Chooses the memory level of a contraction's operands. One that is read many times can be copied
// from DRAM to the shared SRAM first, in as many panels as it takes to fit there.
#pragma once

#include <vector>

#include "mapping/packing.hpp"

namespace tilery::compiler {

/// What the report shows as one kernel: the kernel alone, or a copy and a kernel for each panel.
struct Phases {
  std::vector<MappedKernel> kernels;

  [[nodiscard]] double estimate() const;
};

class Stager {
 public:
  Stager(std::vector<Buffer>& buffers, Mapper& mapper, const arch::ChipSpec& chip,
         bool pack_weights)
      : buffers_(buffers), mapper_(mapper), chip_(chip), pack_weights_(pack_weights) {}

  /// The fastest way found to run `kernel`; empty if it does not fit a core.
  Phases map(const Kernel& kernel);

 private:
  /// With `tile` (0 is the streamed operand, 1 the stationary) staged in panels of `width` along
  /// `axis`; empty if a panel does not fit.
  Phases in_panels(const Kernel& kernel, int tile, size_t axis, int64_t width);

  std::vector<Buffer>& buffers_;
  Mapper& mapper_;
  const arch::ChipSpec& chip_;
  bool pack_weights_;
};

}  // namespace tilery::compiler
