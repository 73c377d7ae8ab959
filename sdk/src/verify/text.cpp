// The printed comparison.
#include <fmt/core.h>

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

class Printer {
 public:
  explicit Printer(const Comparison& comparison) : comparison_(comparison) {}

  [[nodiscard]] std::string print() const {
    std::string text = wrapped("", verdict()) + table("Set-up program", comparison_.setup_kernels) +
                       table("Main program", comparison_.kernels) + outputs();
    text +=
        fmt::format("\nRTL ran {} cycles in {}: {} cycles a second.\n",
                    grouped(comparison_.rtl_cycles_run), report::si(comparison_.rtl_seconds, "s"),
                    grouped(std::llround(rtl_cycles_per_second(comparison_))));
    for (const std::string& note : comparison_.notes) text += wrapped("Note: ", note);
    return comparison_.mismatch ? text + mismatch(*comparison_.mismatch) : text;
  }

 private:
  [[nodiscard]] std::string verdict() const {
    const std::string agreed = counted(comparison_.instructions, "instruction", "instructions");
    if (comparison_.mismatch) {
      return fmt::format("MISMATCH between sim and rtl on {}, after {} that agreed.",
                         comparison_.chip, agreed);
    }
    return fmt::format("sim and rtl are identical on {}: {} wrote the same bytes.",
                       comparison_.chip, agreed);
  }

  [[nodiscard]] std::string label(int64_t launch, const std::string& name) const {
    return comparison_.launches > 1 ? fmt::format("{}:{}", launch, name) : name;
  }

  [[nodiscard]] std::string table(std::string_view title,
                                  const std::vector<Comparison::Kernel>& kernels) const {
    if (kernels.empty()) return "";
    std::string text = fmt::format("\n{}\n", title);
    text += row("kernel", "source", "sim cycles", "rtl cycles", "difference");
    for (const Comparison::Kernel& kernel : kernels) {
      text += row(label(kernel.launch, kernel.name), kernel.source, Cycles({&kernel, 1}));
    }
    if (kernels.size() > 1) text += row("total", "", Cycles(kernels));
    return text + "  A launch's first kernel includes its start, which both targets share.\n";
  }

  [[nodiscard]] std::string outputs() const {
    std::string text = comparison_.outputs.empty() ? "" : "\nOutputs\n";
    for (const Comparison::Output& output : comparison_.outputs) {
      const std::string bytes = counted(output.bytes, "byte", "bytes");
      text += fmt::format("  {:<24} {}\n", label(output.launch, output.name),
                          output.differing == 0
                              ? fmt::format("{}, identical", bytes)
                              : fmt::format("{}, {} different", bytes, grouped(output.differing)));
    }
    return text;
  }

  [[nodiscard]] std::string mismatch(const Mismatch& mismatch) const {
    std::string text;
    if (mismatch.instruction) text += instruction(mismatch.launch, *mismatch.instruction);
    if (mismatch.kind == Mismatch::Kind::memory) {
      text += "\nMemory differs where no instruction should have written\n";
    }
    if (mismatch.bytes) text += bytes(*mismatch.bytes);
    const bool alone = mismatch.sim_fault.empty() || mismatch.rtl_fault.empty();
    const auto fault = [&](std::string_view target, const std::string& message) {
      if (!message.empty())
        text += fmt::format("\nOn {}{}, {}\n", target, alone ? " only" : "", message);
    };
    fault("sim", mismatch.sim_fault);
    fault("rtl", mismatch.rtl_fault);
    return text;
  }

  [[nodiscard]] std::string instruction(int64_t launch, const Mismatch::Instruction& first) const {
    std::string text = first.rtl.empty() ? "\nFirst instruction that rtl did not finish\n"
                                         : "\nFirst instruction that differs\n";
    if (!first.kernel.empty()) {
      const std::string from = first.source.empty() ? "" : fmt::format(" from '{}'", first.source);
      text += wrapped("  kernel       ", label(launch, first.kernel) + from);
    }
    text += fmt::format("  place        core {}, {} engine, word {}, execution {}\n",
                        first.site.core, engine_name(first.site), first.site.word, first.execution);
    if (first.rtl.empty() || first.rtl == first.sim) {
      return text + wrapped("  instruction  ", first.sim);
    }
    return text + wrapped("  on sim       ", first.sim.empty() ? "nothing more" : first.sim) +
           wrapped("  on rtl       ", first.rtl);
  }

  static std::string bytes(const Mismatch::Bytes& bytes) {
    std::string marks;
    for (size_t i = 0; i < bytes.sim.size(); ++i)
      marks += bytes.sim[i] != bytes.rtl[i] ? "^^ " : "   ";
    marks.erase(marks.find_last_not_of(' ') + 1);
    return fmt::format(
        "  bytes        {} of {} differ{}; {} at {:#x} holds\n"
        "    sim        {}\n    rtl        {}\n               {}\n",
        grouped(bytes.differing), grouped(bytes.compared),
        bytes.block.empty() ? "" : " in " + bytes.block, bytes.memory, bytes.address,
        hex(bytes.sim, " "), hex(bytes.rtl, " "), marks);
  }

  const Comparison& comparison_;
};

}  // namespace
}  // namespace verify

std::string Comparison::to_text() const { return verify::Printer(*this).print(); }

}  // namespace tilery
