// Cuts a kernel's expression into vector instructions.
#pragma once

#include <memory>
#include <vector>

#include "kernel/kernel.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::compiler {

/// One vector instruction for each tile, or for each step of a scan.
struct Stage {
  int term = -1;            ///< whose value it leaves in the scratchpad
  std::vector<int> inputs;  ///< loads, indices, the contraction, or the terms of earlier stages
  std::vector<arch::LaneStep> program;
  arch::Reduction::Code reduction = arch::Reduction::none;
  AxisSet axes = 0;  ///< that it runs over
  /// It is a reduction or a scan, or feeds one, and so runs for every tile of the reduced axes.
  bool is_inner = false;
  /// It widens the contraction's stationary operand, or feeds that, and so runs before it.
  bool is_early = false;
  /// Of a scan, whose `program` is one step and has the step before as an input: the first step.
  std::shared_ptr<const Stage> start{};
};

/// Whether the DMA engines can run the nest alone, with no stages.
bool only_moves(const Kernel& kernel);

/// In the order they run. The last writes the kernel's result, and is never a reduction. The kernel
/// is no gather or scatter.
std::vector<Stage> make_stages(const Kernel& kernel);

}  // namespace tilery::compiler
