// The printed comparison.
#include <fmt/format.h>

#include <cmath>

#include "report/format.hpp"
#include "verify/figures.hpp"

namespace tilery {
namespace verify {
namespace {

using report::counted;
using report::grouped;
using report::wrapped;

std::string row(std::string_view name, std::string_view source, std::string_view sim,
                std::string_view rtl, std::string_view difference) {
  constexpr size_t kSourceWidth = 32;
  return fmt::format("  {:<24} {:<{}} {:>13} {:>13} {:>11}\n", name,
                     report::shortened(source, kSourceWidth), kSourceWidth, sim, rtl, difference);
}

std::string row(std::string_view name, std::string_view source, const Cycles& cycles) {
  const auto spell = [](std::optional<int64_t> count) { return count ? grouped(*count) : "-"; };
  const auto difference = cycles.difference();
  return row(name, source, spell(cycles.sim), spell(cycles.rtl),
             difference ? fmt::format("{:+.2f}%", 100 * *difference) : "-");
}

std::string verdict(const Comparison& comparison) {
  const std::string agreed = counted(comparison.instructions, "instruction", "instructions");
  if (comparison.mismatch) {
    return fmt::format("MISMATCH between sim and rtl on {}, after {} that agreed.", comparison.chip,
                       agreed);
  }
  return fmt::format("sim and rtl are identical on {}: {} wrote the same bytes.", comparison.chip,
                     agreed);
}

std::string label(const Comparison& comparison, int64_t launch, const std::string& name) {
  return comparison.launches > 1 ? fmt::format("{}:{}", launch, name) : name;
}

std::string table(const Comparison& comparison, std::string_view title,
                  const std::vector<Comparison::Kernel>& kernels) {
  if (kernels.empty()) return "";
  std::string text = fmt::format("\n{}\n", title);
  text += row("kernel", "source", "sim cycles", "rtl cycles", "difference");
  for (const Comparison::Kernel& kernel : kernels) {
    text += row(label(comparison, kernel.launch, kernel.name), kernel.source, Cycles({&kernel, 1}));
  }
  if (kernels.size() > 1) text += row("total", "", Cycles(kernels));
  return text + "  A launch's first kernel includes its start, which both targets share.\n";
}

std::string outputs_text(const Comparison& comparison) {
  std::string text = comparison.outputs.empty() ? "" : "\nOutputs\n";
  for (const Comparison::Output& output : comparison.outputs) {
    const std::string bytes = counted(output.bytes, "byte", "bytes");
    text += fmt::format("  {:<24} {}\n", label(comparison, output.launch, output.name),
                        output.differing == 0
                            ? fmt::format("{}, identical", bytes)
                            : fmt::format("{}, {} different", bytes, grouped(output.differing)));
  }
  return text;
}

std::string instruction_text(const Comparison& comparison, int64_t launch,
                             const Mismatch::Instruction& first) {
  std::string text = first.rtl.empty() ? "\nFirst instruction that rtl did not finish\n"
                                       : "\nFirst instruction that differs\n";
  if (!first.kernel.empty()) {
    const std::string from = first.source.empty() ? "" : fmt::format(" from '{}'", first.source);
    text += wrapped("  kernel       ", label(comparison, launch, first.kernel) + from);
  }
  text += fmt::format("  place        core {}, {} engine, word {}, execution {}\n", first.site.core,
                      engine_name(first.site), first.site.word, first.execution);
  if (first.rtl.empty() || first.rtl == first.sim) {
    return text + wrapped("  instruction  ", first.sim);
  }
  return text + wrapped("  on sim       ", first.sim.empty() ? "nothing more" : first.sim) +
         wrapped("  on rtl       ", first.rtl);
}

std::string bytes_text(const Mismatch::Bytes& bytes) {
  std::string marks;
  for (size_t i = 0; i < bytes.sim.size(); ++i)
    marks += bytes.sim[i] != bytes.rtl[i] ? "^^ " : "   ";
  marks.erase(marks.find_last_not_of(' ') + 1);
  return fmt::format(
      "  bytes        {} of {} differ{}; {} at {:#x} holds\n"
      "    sim        {:02x}\n    rtl        {:02x}\n               {}\n",
      grouped(bytes.differing), grouped(bytes.compared),
      bytes.block.empty() ? "" : " in " + bytes.block, bytes.memory, bytes.address,
      fmt::join(bytes.sim, " "), fmt::join(bytes.rtl, " "), marks);
}

std::string mismatch_text(const Comparison& comparison, const Mismatch& mismatch) {
  std::string text;
  if (mismatch.instruction)
    text += instruction_text(comparison, mismatch.launch, *mismatch.instruction);
  if (mismatch.kind == Mismatch::Kind::memory) {
    text += "\nMemory differs where no instruction should have written\n";
  }
  if (mismatch.bytes) text += bytes_text(*mismatch.bytes);
  const bool alone = mismatch.sim_fault.empty() || mismatch.rtl_fault.empty();
  const auto fault = [&](std::string_view target, const std::string& message) {
    if (!message.empty())
      text += fmt::format("\nOn {}{}, {}\n", target, alone ? " only" : "", message);
  };
  fault("sim", mismatch.sim_fault);
  fault("rtl", mismatch.rtl_fault);
  return text;
}

}  // namespace
}  // namespace verify

std::string Comparison::to_text() const {
  using namespace verify;
  std::string text = wrapped("", verdict(*this)) + table(*this, "Set-up program", setup_kernels) +
                     table(*this, "Main program", kernels) + outputs_text(*this);
  text += fmt::format("\nRTL ran {} cycles in {}: {} cycles a second.\n", grouped(rtl_cycles_run),
                      report::si(rtl_seconds, "s"),
                      grouped(std::llround(rtl_cycles_per_second(*this))));
  for (const std::string& note : notes) text += wrapped("Note: ", note);
  return mismatch ? text + mismatch_text(*this, *mismatch) : text;
}

}  // namespace tilery
