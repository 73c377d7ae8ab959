#include "runtime/recorder.hpp"

#include <algorithm>
#include <utility>

#include "runtime/attribution.hpp"
#include "tilery/arch/invariant.hpp"
#include "timeline/open_traces.hpp"

namespace tilery::runtime {
namespace {

using timeline::Label;

/// More tracks than this, over all the chips, would bury the rest.
constexpr int64_t kMaxChannelsShown = 8;

int64_t dram_bytes_of(const arch::Counters& counters) {
  return counters[arch::Counter::dram_read_bytes] + counters[arch::Counter::dram_write_bytes];
}

}  // namespace

Recorder::Recorder(const Chip& chip, Target target, const DeviceOptions& options)
    : launch_label_{options.trace_name,
                    {{"chip", chip.name()},
                     {"target", std::string(to_string(target))},
                     {"mode", options.timing_only ? "timing only" : "values"}}},
      chips_(options.num_chips),
      cores_(static_cast<int>(chip.spec().core.count)),
      shows_channels_(chip.spec().dram.channels > 1 &&
                      chips_ * chip.spec().dram.channels <= kMaxChannelsShown),
      nanoseconds_per_cycle_(1e9 / chip.spec().clock) {}

Report Recorder::launch(const std::function<Report()>& run) {
  const timeline::OpenTraces traces;
  timeline_.reset();
  if (launch_label_.name.empty() || traces.empty()) return run();
  timeline_.emplace(traces.max_slices());
  elapsed_ = 0;
  const auto hand_over = [&](Label label) {
    add_outline(timeline::kLaunches, std::move(label), 0, elapsed_);
    timeline_->length = time_of(0);
    timeline_->chips = chips_;
    traces.add(*std::exchange(timeline_, std::nullopt));
  };
  Report report;
  try {
    report = run();
  } catch (const std::exception& failure) {
    Label label{"failed " + launch_label_.name, launch_label_.arguments};
    label.arguments.emplace_back("error", failure.what());
    if (elapsed_ > 0) hand_over(std::move(label));
    throw;
  }
  hand_over(launch_label_);
  return report;
}

driver::Completion Recorder::program(std::string_view name, const Executable::Code& code,
                                     const driver::Device& device, const Command& command,
                                     std::vector<Report::Kernel>& kernels) {
  profile_.begin(code, timeline_.has_value());
  const int64_t begin = elapsed_;
  driver::Completion completion =
      timeline_ ? step({std::string(name)}, &code, device, command) : command();
  profile_.end(completion, kernels);
  if (timeline_) add_kernels(code, begin);
  return completion;
}

driver::Completion Recorder::transfer(std::string_view name, const std::string& tensor,
                                      int64_t chips, const driver::Device& device,
                                      const Command& command) {
  if (!timeline_) return command();
  return step({std::string(name), {{"tensor", tensor}, {"chips", chips}}}, nullptr, device,
              command);
}

driver::Completion Recorder::step(Label label, const Executable::Code* code,
                                  const driver::Device& device, const Command& command) {
  // A command that fails has no completion, but the device's counters still tell its length.
  const arch::Counters before = device.counters();
  const auto end_step = [&](const arch::Counters& counters) {
    int64_t cycles = counters[arch::Counter::cycles];
    // The RTL may fault in the very cycle that ends an instruction.
    for (const auto& [track, finish] : step_->finished) cycles = std::max(cycles, finish);
    step_.reset();
    label.arguments.emplace_back("dram_bytes", dram_bytes_of(counters));
    add_outline(timeline::kSteps, std::move(label), elapsed_, cycles);
    elapsed_ += cycles;
  };
  step_ = Step{code};
  driver::Completion completion;
  try {
    completion = command();
  } catch (...) {
    end_step(device.counters() - before);
    throw;
  }
  end_step(completion.counters());
  return completion;
}

void Recorder::add_kernels(const Executable::Code& code, int64_t begin) {
  const std::vector<Report::Kernel> kernels = list_kernels(code);
  for (const auto& [number, cycles, dram_bytes] : profile_.spans()) {
    const Report::Kernel& kernel = kernels[number];
    add_outline(timeline::kKernels,
                {kernel.name,
                 {{"source", kernel.source},
                  {"mapping", kernel.mapping},
                  {"flops", kernel.flops},
                  {"dram_bytes", dram_bytes}}},
                begin, cycles);
    begin += cycles;
  }
}

void Recorder::add_outline(timeline::OutlineRow row, Label label, int64_t begin, int64_t cycles) {
  present(timeline_).outline.add(
      {.row = row}, {.begin = static_cast<double>(begin) * nanoseconds_per_cycle_,
                     .end = static_cast<double>(begin + cycles) * nanoseconds_per_cycle_,
                     .label = std::make_shared<Label>(std::move(label)),
                     .cycles = cycles});
}

double Recorder::time_of(double cycle) const {
  return (static_cast<double>(elapsed_) + cycle) * nanoseconds_per_cycle_;
}

const Recorder::Labels& Recorder::labels_of(int core, int64_t word) {
  const Executable::Kernel* kernel = present(step_).code->kernel_at(core, word, running());
  Labels& labels = present(step_).labels[{core, word, kernel}];
  if (labels.instruction) return labels;
  const std::span<const arch::Word> words = present(step_).code->cores.at(core);
  const auto instruction = arch::decode(words.subspan(std::min<size_t>(word, words.size())));
  // A program can overwrite its own code.
  const std::string assembly = instruction ? arch::disassemble(*instruction) : "unknown";
  Label label{assembly.substr(0, assembly.find(' ')), {{"word", word}}};
  if (kernel != nullptr) label.arguments.emplace_back("kernel", kernel->name);
  labels.wait = std::make_shared<Label>(Label{"wait", label.arguments});
  label.arguments.emplace_back("assembly", assembly);
  labels.instruction = std::make_shared<Label>(std::move(label));
  return labels;
}

// Engines are pipelined, and a track is not: a slice begins when the one before it has ended.
void Recorder::on_instruction(const Instruction& instruction) {
  const timeline::Track track{instruction.site.core / cores_, instruction.site.core % cores_,
                              instruction.site.unit};
  const Labels& labels = labels_of(track.core, instruction.site.word);
  const auto time = [&](int64_t cycle) { return time_of(static_cast<double>(cycle)); };
  const int64_t free = std::exchange(present(step_).finished[track], instruction.finish);
  const int64_t begin = std::max(instruction.start, free);
  if (instruction.waited > 0) {
    present(timeline_).engines.add(track,
                                   {.begin = time(std::max(begin - instruction.waited, free)),
                                    .end = time(begin),
                                    .label = labels.wait,
                                    .count = 0,
                                    .waited = instruction.waited});
  }
  present(timeline_).engines.add(track, {.begin = time(begin),
                                         .end = time(instruction.finish),
                                         .label = labels.instruction,
                                         .cycles = instruction.finish - begin,
                                         .busy = instruction.busy,
                                         .early = begin - instruction.start});
}

void Recorder::on_traffic(const Traffic& traffic) {
  const auto add = [&](int channel, Path path) {
    timeline_->bandwidth.add({traffic.chip, channel, path}, time_of(traffic.begin),
                             time_of(traffic.end), static_cast<double>(traffic.bytes));
  };
  add(timeline::Series::kWhole, traffic.path);
  if (shows_channels_ && (traffic.path == Path::dram_read || traffic.path == Path::dram_write)) {
    add(traffic.channel, Path::dram_read);
  }
}

}  // namespace tilery::runtime
