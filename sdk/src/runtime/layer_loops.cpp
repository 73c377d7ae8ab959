#include "runtime/layer_loops.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "tilery/arch/error.hpp"

namespace tilery::runtime {
namespace {

using arch::Opcode;

// The first iteration has nothing prefetched, so it stands for no other.
constexpr double kMinKept = 2;
// Unless its products alone take so long.
constexpr double kLongLayerCycles = 750e3;
// A small layer lasts only a few of DRAM's refresh intervals, so each takes its own time. But it is
// quick to simulate too, and iterations are kept until they have moved so much.
constexpr double kSampleBytes = 1 << 28;
constexpr double kMinUnsteadyKept = 6;
constexpr double kUnsteadySampleBytes = 16 * kSampleBytes;

void set_count(std::span<arch::Word> loop, size_t count) {
  std::optional<arch::Instruction> instruction = arch::decode(loop);
  if (!instruction || instruction->settings.empty()) throw Error("a loop over layers has no count");
  instruction->settings.front().operand = static_cast<int64_t>(count);
  std::vector<arch::Word> words;
  arch::encode(*instruction, words);
  std::ranges::copy(words, loop.begin());
}

}  // namespace

std::vector<LayerLoop> LayerLoop::all_of(const Executable::Code& code) {
  std::vector<LayerLoop> loops;
  for (size_t i = 0; i < code.kernels.size(); ++i) {
    const auto back = static_cast<size_t>(code.kernels[i].shares_code);
    if (back == 0) continue;
    if (code.kernels[i - 1].shares_code == 0) loops.push_back({i - back, back});
    loops.back().iterations = (i + 1 - loops.back().first) / loops.back().length;
  }
  return loops;
}

LayerLoop::Words LayerLoop::words(const Executable::Code& code, size_t core) const {
  const std::vector<arch::Word>& all = code.cores[core];
  Words found{.past = code.kernels[first + length].first_word[core]};
  for (int64_t at = 0, depth = 0; at < found.past; at += arch::instruction_words(all[at])) {
    const auto opcode = static_cast<Opcode>(all[at] & 0xff);
    if (opcode == Opcode::loop && depth++ == 0) {
      found.loop = at;
      found.body = at + arch::instruction_words(all[at]);
    }
    if (opcode == Opcode::end && --depth == 0) found.end = at;
  }
  if (found.end <= found.loop) throw Error("the executable's layers share code, but have no loop");
  return found;
}

LayerSample::LayerSample(const Executable& executable, const arch::ChipSpec& chip,
                         int64_t simulated_chips, bool unsteady)
    : cores_(executable.main.cores) {
  const auto chips = static_cast<double>(executable.plan.working_chips());
  const auto& matrix = chip.core.matrix;
  const double flops_per_cycle =
      2 * chips *
      static_cast<double>(chip.core.count * matrix.count * matrix.rows * matrix.columns);
  double bytes = 1;
  for (const Executable::Tensor& input : executable.inputs) {
    bytes += static_cast<double>(input.needed_bytes);
  }
  for (const LayerLoop& loop : LayerLoop::all_of(executable.main)) {
    const auto all = static_cast<double>(loop.iterations);
    double flops = 0;
    for (const auto& kernel : std::span(executable.main.kernels).subspan(loop.first, loop.length)) {
      flops += static_cast<double>(kernel.flops);
    }
    const double moved =
        (bytes / all + flops / kFlopsPerMovedByte) * static_cast<double>(simulated_chips) / chips;
    double kept = flops > kLongLayerCycles * flops_per_cycle
                      ? 1
                      : std::max(kMinKept, std::ceil(kSampleBytes / moved));
    if (unsteady) kept = std::max(kMinUnsteadyKept, std::ceil(kUnsteadySampleBytes / moved));
    if (kept >= all) continue;
    const Cut& cut = cuts_.emplace_back(Cut{loop, static_cast<size_t>(kept)});
    for (size_t core = 0; core < cores_.size(); ++core) {
      set_count(std::span(cores_[core]).subspan(loop.words(executable.main, core).loop), cut.kept);
    }
  }
}

void LayerSample::complete(Report& report) const {
  for (const auto& [loop, kept] : cuts_) {
    const auto kernels =
        std::span(report.kernels).subspan(loop.first, loop.length * loop.iterations);
    const size_t simulated = loop.length * kept;
    // The mark that follows the loop names the last kernel of all.
    kernels[simulated - 1].counters = kernels.back().counters;
    for (size_t i = simulated; i < kernels.size(); ++i) {
      const Report::Kernel& like = kernels[i - std::max(simulated - loop.length, loop.length)];
      kernels[i].counters = like.counters;
      kernels[i].flops = like.flops;
      kernels[i].runs = like.runs;
      report.counters += like.counters;
    }
    report.notes.emplace_back(
        "Equal layers are one loop. Its first iterations were simulated, and the others are taken "
        "to repeat them.");
  }
}

void merge_iterations(const Executable::Code& code, Report& report) {
  std::vector<Report::Kernel> merged;
  std::vector<size_t> places;  // of each kernel, among those
  for (size_t i = 0; i < code.kernels.size(); ++i) {
    const Report::Kernel& kernel = report.kernels.at(i);
    if (code.kernels[i].shares_code == 0) {
      places.push_back(merged.size());
      merged.push_back(kernel);
      continue;
    }
    places.push_back(places[i - code.kernels[i].shares_code]);
    Report::Kernel& first = merged[places.back()];
    first.launches += kernel.launches;
    first.flops += kernel.flops;
    first.counters += kernel.counters;
  }
  report.kernels = std::move(merged);
}

}  // namespace tilery::runtime
