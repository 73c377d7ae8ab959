#include "schedule/builder.hpp"

#include <fmt/core.h>

#include "custom/code.hpp"
#include "kernel/bracket.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

/// Of a kernel that leaves nothing to choose.
class FixedBuilder final : public Builder {
 public:
  FixedBuilder(Phase phase, std::string_view name) : phase_(std::move(phase)), name_(name) {}

  [[nodiscard]] Phase build(const Mapping& /*mapping*/) const override { return phase_; }
  [[nodiscard]] std::string to_text(const Mapping& /*mapping*/) const override { return name_; }
  [[nodiscard]] Mapping parse(std::string_view text) const override {
    const Kernel& kernel = phase_.kernel;
    // Mappings files have also called a collective's that.
    if (text == name_ || (kernel.collective && text == "ring")) return {};
    const std::string_view other = kernel.bracket ? "a loop" : "a collective";
    throw Error(fmt::format("{} has one mapping, which is '{}'",
                            kernel.custom ? "custom code" : other, name_));
  }

 private:
  Phase phase_;
  std::string name_;
};

Phase custom_phase(const Kernel& kernel, const std::vector<Buffer>& buffers,
                   const arch::ChipSpec& chip) {
  const CustomCode& code = *kernel.custom;
  Phase phase(kernel, {.cores = std::ssize(code.cores)},
              fmt::format("custom code of {} instructions", code.cores[0].instructions.size()),
              chip);
  Traffic& traffic = phase.cost.traffic;
  for (size_t i = 0; i < code.tensors.size(); ++i) {
    (buffers[kernel.custom_buffer(i)].in_dram() ? traffic.dram : traffic.shared_sram) +=
        code.tensors[i].moved_bytes;
    traffic.scratchpad += code.tensors[i].moved_bytes;
  }
  // There is nothing to rank, so a lower bound will do.
  phase.cost.cycles = traffic.dram / chip.memory_bandwidth() * chip.clock;
  // All of it, so that no buffer stays there and no weights are loaded early.
  phase.scratchpad_bytes = chip.core.scratchpad.size;
  return phase;
}

}  // namespace

Phase bracket_phase(const Kernel& kernel, const arch::ChipSpec& chip) {
  const Bracket& loop = *kernel.bracket;
  const bool may_stop = loop.last >= 0 || loop.flag >= 0;
  std::string summary = loop.flag >= 0 ? "reads the loop's flag" : "ends the loop";
  if (loop.side == Bracket::Side::opens) {
    summary = fmt::format("runs the kernels up to its end {}{} time{}", may_stop ? "at most " : "",
                          loop.limit, loop.limit == 1 ? "" : "s");
  }
  return {kernel, {.cores = chip.core.count}, summary, chip};
}

std::unique_ptr<Builder> make_builder(const Kernel& kernel, const std::vector<Buffer>& buffers,
                                      const arch::ChipSpec& chip, bool pack_weights) {
  if (kernel.custom)
    return std::make_unique<FixedBuilder>(custom_phase(kernel, buffers, chip), "custom");
  if (kernel.bracket) return std::make_unique<FixedBuilder>(bracket_phase(kernel, chip), "loop");
  if (kernel.collective) {
    return std::make_unique<FixedBuilder>(collective_phase(kernel, buffers, chip), "links");
  }
  return kernel.attention ? attention_builder(kernel, buffers, chip)
                          : nest_builder(kernel, buffers, chip, pack_weights);
}

}  // namespace tilery::compiler
