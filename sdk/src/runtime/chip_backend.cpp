// Executables on a chip, through the driver.
#include <fmt/core.h>

#include <functional>
#include <numeric>
#include <utility>

#include "runtime/accounting.hpp"
#include "runtime/attribution.hpp"
#include "runtime/launch_tensors.hpp"
#include "runtime/recorder.hpp"
#include "runtime/shortened.hpp"
#include "runtime/sram_weights.hpp"
#include "runtime/steering.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/rtl/rtl.hpp"

namespace tilery::runtime {
namespace {

using driver::HostData;
using driver::Memory;

bool repeats_much(const Executable::Code& code) {
  int64_t all = 0;
  int64_t repeated = 0;
  for (const Executable::Kernel& kernel : code.kernels) {
    all += kernel.flops;
    repeated += kernel.is_repeated ? kernel.flops : 0;
  }
  return repeated > all / 4;
}

void note_assumed_counts(const Steering& steering, const Executable::Code& code, Report& report) {
  for (size_t i = 0; i < code.kernels.size(); ++i) {
    const Executable::Kernel& kernel = code.kernels[i - code.kernels[i].shares_code];
    if (kernel.dataflow.steering != Executable::Dataflow::iterations ||
        report.kernels[i].runs == 0 || code.cores.empty() ||
        steering.detail(code, 0, kernel.first_word[0]) != simulator::Detail::unknown) {
      continue;
    }
    report.unseen_work = true;
    report.notes.emplace_back(
        "How long a loop runs, or which branch, depends on values that were not computed. One "
        "iteration of each such loop is counted, and every branch.");
    return;
  }
}

/// The program that is running without values.
struct Steered {
  Steering* steering = nullptr;
  const Executable::Code* code = nullptr;
};

/// What a device's programs share with the chip that runs them.
struct Probes {
  std::shared_ptr<Recorder> recorder;
  std::shared_ptr<simulator::WriteLog> write_log;  ///< null for a chip without values
  /// Null for a chip with values. Otherwise each program sets it before it runs.
  std::shared_ptr<Steered> steered;
  double routing_skew = 0;
  double routing_quantile = 0;
  std::optional<Shortened::Policy> shortening;  ///< if launches may take shortcuts
};

class ChipProgram : public Runnable {
 public:
  ChipProgram(driver::Device device, Probes probes, std::shared_ptr<SramLeases> leases,
              Executable executable, int64_t earlier_loads)
      : device_(std::move(device)),
        probes_(std::move(probes)),
        executable_(std::move(executable)),
        chips_{0, executable_.plan.working_chips()},
        kernels_(list_kernels(executable_.main)),
        history_(executable_, earlier_loads),
        sram_weights_(device_, std::move(leases), executable_, earlier_loads) {
    if (probes_.shortening) shortened_.emplace(executable_, *probes_.shortening);
  }

  [[nodiscard]] const Executable* executable() const override { return &executable_; }

  Report run(const Arguments& arguments, const Progress& progress) override {
    return probes_.recorder->launch([&] { return run_steps(arguments, progress); });
  }

 private:
  Report run_steps(const Arguments& arguments, const Progress& progress) {
    const History::Changes changes = history_.begin(arguments.inputs);
    make_resident(progress);
    const LaunchTensors tensors(executable_, arguments, progress);
    // An access past the end of the DRAM faults.
    std::vector<int64_t> tables =
        tensors.tables(executable_, place_.address(), device_.dram_capacity());
    driver::LaunchCommand command = bind(tables, progress);
    if (probes_.steered) give_steering_values(tensors, progress);

    Report report;
    sram_weights_.begin_launch(report);
    charge_kept_tensors(tensors, changes, progress, report);
    Report setup;
    if (changes.needs_setup) {
      setup.kernels = list_kernels(executable_.setup);
      execute(executable_.setup, setup_, command, "set up", progress, setup);
    }
    const Steering* steering = steering_ ? &*steering_ : nullptr;
    if (sram_weights_.load({arguments.inputs, tensors, prepared_, changes.needs_setup, steering},
                           progress, report)) {
      sram_weights_.redirect(tables, command);
      send_tables(command.uses.front(), tables, progress);
    }
    // Transfers without data cost what real ones do, whatever the user uploads or downloads.
    for (size_t i = 0; i < tensors.inputs.size(); ++i) {
      const Executable::Tensor& input = executable_.inputs[i];
      if (input.is_weight || input.is_updated || arguments.inputs[i].has_stayed) continue;
      charge_upload(tensors, i, progress, report);
    }
    report.kernels = kernels_;
    if (!executable_.main.cores.empty()) {
      execute(executable_.main, main_, command, "simulate", progress, report);
    }
    if (shortened_) shortened_->complete(present(steering_), report);
    for (size_t i = 0; i < tensors.outputs.size(); ++i) {
      if (arguments.stays[i]) continue;
      const Executable::Tensor& output = executable_.outputs[i];
      charge_download(output.name, tensors.outputs[i]->memory(), output.placement.sources(),
                      progress, report);
    }

    count_work(report);
    if (changes.needs_setup) count_setup(changes, std::move(setup), report);
    if (executable_.num_chips > 1) report.plans = {{executable_.plan, executable_.weighed}};
    if (executable_.plan.idle > 0) {
      for (Report::Kernel& kernel : report.kernels) kernel.chips = chips_.count;
    }
    history_.confirm(changes);
    return report;
  }

  void give_steering_values(const LaunchTensors& tensors, const Progress& progress) {
    std::vector<bool> given;
    given.reserve(tensors.inputs.size());
    for (const ChipStorage* input : tensors.inputs) given.push_back(input->has_values());
    Steering& steering = steering_.emplace(executable_, std::move(given), probes_.routing_skew,
                                           probes_.routing_quantile);
    if (shortened_ && shortened_->choose(steering, tensors, progress)) {
      main_ = device_.load_code(shortened_->cores(), chips_);
    }
    for (size_t i = 0; i < tensors.inputs.size(); ++i) {
      if (steering.needs(i)) tensors.inputs[i]->deliver(progress);
      if (executable_.inputs[i].is_updated) tensors.inputs[i]->forget_given();
    }
  }

  /// Weights and state cross the host link only if they lay in another way, or keep changing.
  void charge_kept_tensors(const LaunchTensors& tensors, const History::Changes& changes,
                           const Progress& progress, Report& report) {
    for (const auto& [i, sources, bytes] : tensors.moved) {
      // Its old place may be taken by now, and any other takes as long to read.
      const Memory old =
          device_.allocate(bytes, {sources.front(), sources.back() - sources.front() + 1});
      charge_download(executable_.inputs[i].name, old, sources, progress, report);
      charge_upload(tensors, i, progress, report);
    }
    if (!tensors.moved.empty()) {
      report.notes.emplace_back(
          "Tensors that an earlier program had placed in another way were moved through the host, "
          "and count among the transfers.");
    }
    for (const size_t i : changes.resent) charge_upload(tensors, i, progress, report);
    if (!changes.resent.empty()) {
      report.notes.emplace_back(
          "Weights or state that the host writes before each launch count among the transfers.");
    }
  }

  void count_work(Report& report) const {
    discount_skipped_work(executable_, report);
    report.spare_work = executable_.has_spare_work;
    if (report.spare_work) {
      report.notes.emplace_back(
          "Indices choose among products or matrices, so the chip also does work that nothing "
          "chose. It can take several times as long as a grouped product would.");
    }
    if (steering_) {
      steering_->qualify(report);
      note_assumed_counts(*steering_, executable_.main, report);
    }
    if (repeats_much(executable_.main)) {
      report.notes.push_back(fmt::format(
          "Under the plan {}, over a quarter of the flops are repeated on several chips, not "
          "divided among them. They are counted once.",
          executable_.plan.to_text()));
    }
  }

  // Code and prepared weights take room from the first launch on; all else only during one.
  void make_resident(const Progress& progress) {
    if (is_resident_) return;
    prepared_ = device_.allocate(executable_.prepared_bytes, chips_);
    if (chips_.count > 1) {
      std::vector<int32_t> numbers(chips_.count);
      std::iota(numbers.begin(), numbers.end(), 0);
      place_ = device_.allocate(sizeof(int32_t), chips_);
      device_.scatter(place_, HostData::own(std::move(numbers)));
    }
    if (!executable_.setup.cores.empty())
      setup_ = device_.load_code(executable_.setup.cores, chips_);
    if (!executable_.main.cores.empty()) {
      main_ = device_.load_code(shortened_ ? shortened_->cores() : executable_.main.cores, chips_);
    }
    // The queue runs in order, so an empty transfer's fence stands for the code's.
    finish(device_, device_.copy_to_device({}, {}), "upload", progress);
    is_resident_ = true;
  }

  void send_tables(const Memory& table, const std::vector<int64_t>& tables,
                   const Progress& progress) {
    finish(device_, device_.scatter(table, HostData::own(tables)), "upload", progress);
  }

  /// The first memory that it uses is the table.
  driver::LaunchCommand bind(const std::vector<int64_t>& tables, const Progress& progress) {
    driver::LaunchCommand command;
    command.chips = chips_.count;
    const Memory table =
        device_.allocate(std::ssize(tables) / chips_.count * arch::kWordBytes, chips_);
    const Memory workspace = device_.allocate(executable_.workspace_bytes, chips_);
    send_tables(table, tables, progress);
    command.arguments[Executable::kTableRegister - 1] = table.address();
    command.arguments[Executable::kWorkspaceRegister - 1] = workspace.address();
    command.arguments[Executable::kPreparedRegister - 1] = prepared_.address();
    command.uses = {table, workspace};
    return command;
  }

  /// Sets the counters of `report`, and those of its kernels, which are the code's.
  void execute(const Executable::Code& code, const Memory& words, driver::LaunchCommand command,
               std::string_view phase, const Progress& progress, Report& report) {
    command.code = words;
    command.marks = std::ssize(code.kernels);
    if (progress && !progress(phase, 0, command.marks)) throw Cancelled();
    if (steering_) *probes_.steered = {&*steering_, &code};
    try {
      const std::string_view name = &code == &executable_.main ? "main" : phase;
      const auto launch = [&] {
        return finish(device_, device_.launch(std::move(command)), phase, progress);
      };
      const auto record = [&] {
        report.counters =
            probes_.recorder->program(name, code, device_, launch, report.kernels).counters();
      };
      shortened_ ? shortened_->run(code, record) : record();
    } catch (const Fault& fault) {
      throw attribute_fault(fault, code, device_.core_count(), probes_.recorder->running());
    }
  }

  void charge_upload(const LaunchTensors& tensors, size_t input, const Progress& progress,
                     Report& report) {
    const Memory& memory = tensors.inputs[input]->memory();
    const auto copy = [&] { return device_.broadcast(memory, HostData::none(memory.bytes())); };
    charge("upload", executable_.inputs[input].name, memory.chips().count, memory.bytes(), copy,
           progress, report);
  }

  void charge_download(const std::string& tensor, const Memory& memory,
                       const std::vector<int64_t>& chips, const Progress& progress,
                       Report& report) {
    const auto copy = [&] {
      return device_.gather(memory, HostData::none(memory.bytes() * std::ssize(chips)), chips);
    };
    charge("download", tensor, std::ssize(chips), memory.bytes(), copy, progress, report);
  }

  /// For a copy of so many `bytes` over the host link of each of some `chips`.
  void charge(std::string_view phase, const std::string& tensor, int64_t chips, int64_t bytes,
              const std::function<driver::Fence()>& copy, const Progress& progress,
              Report& report) {
    if (bytes == 0) return;
    const auto command = [&] { return finish(device_, copy(), phase, progress); };
    report.transfer_cycles +=
        probes_.recorder->transfer(phase, tensor, chips, device_, command).cycles();
    report.transfer_bytes += chips * bytes;
  }

  driver::Device device_;
  const Probes probes_;
  const Executable executable_;
  const driver::ChipRange chips_;  ///< that work
  const std::vector<Report::Kernel> kernels_;
  History history_;
  SramWeights sram_weights_;
  std::optional<Shortened> shortened_;
  std::optional<Steering> steering_;  ///< of the latest launch, if that had no values
  bool is_resident_ = false;
  Memory prepared_;
  Memory place_;
  Memory setup_;
  Memory main_;
};

class ChipBackend : public Backend {
 public:
  ChipBackend(std::unique_ptr<arch::Bus> bus, Chip chip, const DeviceOptions& options,
              Probes probes)
      : device_(std::move(bus)),
        probes_(std::move(probes)),
        chip_(std::move(chip)),
        leases_(std::make_shared<SramLeases>(chip_.spec())),
        has_values_(!options.timing_only) {
    device_.set_watchdog(options.watchdog_cycles);
  }

  std::unique_ptr<Storage> allocate(const TensorType& type) override {
    return std::make_unique<ChipStorage>(device_, type, has_values_, probes_.write_log);
  }

  std::unique_ptr<Runnable> compile(const Graph& /*graph*/, const Progress& /*progress*/) override {
    throw Error("a chip runs executables, not graphs");
  }

  std::unique_ptr<Runnable> load(Executable executable, int64_t earlier_loads) override {
    executable.verify();
    executable.check_runs_on(chip_);
    if (executable.num_chips != device_.chip_count()) {
      throw Error(fmt::format("the executable is for num_chips = {}, and the device has {}",
                              executable.num_chips, device_.chip_count()));
    }
    const int64_t needed = executable.dram_bytes();
    const int64_t capacity = chip_.spec().memory_capacity();
    if (needed > capacity) {
      throw OutOfMemory(fmt::format("the executable does not fit the {} of '{}': {} bytes are "
                                    "needed, and {} are available",
                                    chip_.spec().memory_name(), chip_.name(), needed, capacity),
                        needed, capacity);
    }
    return std::make_unique<ChipProgram>(device_, probes_, leases_, std::move(executable),
                                         earlier_loads);
  }

 private:
  driver::Device device_;
  Probes probes_;
  Chip chip_;
  std::shared_ptr<SramLeases> leases_;
  bool has_values_;
};

}  // namespace

std::unique_ptr<Backend> open_chip(const Chip& chip, Target target, const DeviceOptions& options,
                                   const Progress& progress) {
  if (target != Target::sim && target != Target::rtl) {
    throw Error(fmt::format("{} is not the code of a Target", static_cast<int>(target)));
  }
  Probes probes{.recorder = std::make_shared<Recorder>(chip, target, options)};
  simulator::Options platform{.timing_only = options.timing_only,
                              .detect_races = options.detect_races,
                              .chips = options.num_chips,
                              .tracer = probes.recorder};
  if (!options.timing_only) {
    platform.write_log = probes.write_log = std::make_shared<simulator::WriteLog>();
    platform.memoises_launches = target == Target::sim && options.shortcuts;
  }
  platform.on_mark = std::bind_front(&Recorder::on_mark, probes.recorder);
  if (options.timing_only) {
    probes.steered = std::make_shared<Steered>();
    probes.routing_skew = options.routing_skew;
    probes.routing_quantile = options.routing_quantile;
    if (options.shortcuts) {
      platform.shortcuts = std::make_shared<simulator::Shortcuts>();
      probes.shortening = {chip, options.long_launch_bytes, options.routing_skew,
                           platform.shortcuts};
    }
    platform.detail = [now = probes.steered](int64_t core, int64_t word) {
      return now->steering->detail(*now->code, core, word);
    };
    platform.draw = [now = probes.steered](int64_t chip, int64_t core, int64_t word,
                                           int64_t address) {
      return now->steering->draw(*now->code, chip, core, word, address);
    };
  }
  std::unique_ptr<arch::Bus> bus =
      target == Target::sim
          ? simulator::open(chip, platform)
          : rtl::open(chip, {.platform = platform, .waves = options.waves, .progress = progress});
  return std::make_unique<ChipBackend>(std::move(bus), chip, options, std::move(probes));
}

}  // namespace tilery::runtime
