// Executables on a chip, through the driver.
#include <fmt/core.h>

#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "runtime/accounting.hpp"
#include "runtime/attribution.hpp"
#include "runtime/chip_storage.hpp"
#include "runtime/layer_loops.hpp"
#include "runtime/recorder.hpp"
#include "runtime/steering.hpp"
#include "tilery/rtl/rtl.hpp"

namespace tilery::runtime {
namespace {

using driver::HostData;
using driver::Memory;

/// A launch's tensors, sharded as its executable expects them.
struct Tensors {
  Tensors(const Executable& executable, const Runnable::Arguments& arguments,
          const Progress& progress) {
    std::map<const Storage*, int64_t> block_sizes;
    for (size_t i = 0; i < arguments.inputs.size(); ++i) {
      auto* tensor = static_cast<ChipStorage*>(arguments.inputs[i].storage);
      const int64_t block_size = executable.inputs[i].block_size;
      if (block_sizes.try_emplace(tensor, block_size).first->second != block_size) {
        tensor = &copies.emplace_back(tensor->copy(progress));
      }
      const bool is_kept = executable.inputs[i].is_weight || executable.inputs[i].is_updated;
      if (tensor->arrange(block_size, progress) && is_kept) moved.push_back(i);
      inputs.push_back(tensor);
    }
    for (size_t i = 0; i < arguments.outputs.size(); ++i) {
      auto* tensor = static_cast<ChipStorage*>(arguments.outputs[i]);
      tensor->reserve(executable.outputs[i].block_size);
      outputs.push_back(tensor);
    }
  }

  std::vector<ChipStorage*> inputs;
  std::vector<const ChipStorage*> outputs;
  std::deque<ChipStorage> copies;  ///< of buffers that are two arguments, sharded differently
  std::vector<size_t> moved;  ///< the inputs, weights or state, that had been sharded differently
};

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
  /// Null for a chip with values. Otherwise each program sets it before it runs.
  std::shared_ptr<Steered> steered;
  double routing_skew = 0;
  bool samples_layers = false;
};

class ChipProgram : public Runnable {
 public:
  ChipProgram(driver::Device device, Probes probes, Executable executable, int64_t earlier_loads)
      : device_(std::move(device)),
        probes_(std::move(probes)),
        executable_(std::move(executable)),
        kernels_(list_kernels(executable_.main)),
        history_(executable_, earlier_loads) {
    if (probes_.samples_layers) sample_.emplace(executable_);
  }

  [[nodiscard]] const Executable* executable() const override { return &executable_; }

  Report run(const Arguments& arguments, const Progress& progress) override {
    return probes_.recorder->launch([&] { return run_steps(arguments, progress); });
  }

 private:
  Report run_steps(const Arguments& arguments, const Progress& progress) {
    const History::Changes changes = history_.begin(arguments.inputs);
    make_resident(progress);
    const Tensors tensors(executable_, arguments, progress);
    const driver::LaunchCommand command = bind(tensors, progress);
    if (probes_.steered) give_steering_values(tensors, progress);

    Report report;
    charge_kept_tensors(tensors, changes, progress, report);
    Report setup;
    if (changes.needs_setup) {
      setup.kernels = list_kernels(executable_.setup);
      execute(executable_.setup, setup_, command, "set up", progress, setup);
    }
    // Transfers without data cost what real ones do, whatever the user uploads or downloads.
    for (size_t i = 0; i < tensors.inputs.size(); ++i) {
      if (executable_.inputs[i].is_weight || executable_.inputs[i].is_updated) continue;
      charge_upload(tensors, i, progress, report);
    }
    report.kernels = kernels_;
    if (!executable_.main.cores.empty()) {
      execute(executable_.main, main_, command, "simulate", progress, report);
    }
    if (sample_) sample_->complete(report);
    for (size_t i = 0; i < tensors.outputs.size(); ++i) {
      const ChipStorage& output = *tensors.outputs[i];
      charge(&driver::Device::copy_to_host, executable_.outputs[i].name, output.memory(),
             output.parts(), "download", progress, report);
    }

    count_work(report);
    if (changes.needs_setup) count_setup(changes, std::move(setup), report);
    history_.confirm(changes);
    return report;
  }

  void give_steering_values(const Tensors& tensors, const Progress& progress) {
    std::vector<bool> given;
    given.reserve(tensors.inputs.size());
    for (const ChipStorage* input : tensors.inputs) given.push_back(input->has_values());
    const Steering& steering =
        steering_.emplace(executable_, std::move(given), probes_.routing_skew);
    for (size_t i = 0; i < tensors.inputs.size(); ++i) {
      if (steering.needs(i)) tensors.inputs[i]->deliver(progress);
      if (executable_.inputs[i].is_updated) tensors.inputs[i]->forget_given();
    }
  }

  /// Weights and state cross the host link only if they were sharded in another way, or keep
  /// changing.
  void charge_kept_tensors(const Tensors& tensors, const History::Changes& changes,
                           const Progress& progress, Report& report) {
    for (const size_t i : tensors.moved) {
      const ChipStorage& tensor = *tensors.inputs[i];
      // The whole tensor comes back once, however it was sharded.
      charge(&driver::Device::copy_to_host, executable_.inputs[i].name, tensor.memory(),
             tensor.parts(), "download", progress, report);
      charge_upload(tensors, i, progress, report);
    }
    if (!tensors.moved.empty()) {
      report.notes.emplace_back(
          "Weights or state that an earlier program had sharded in another way were "
          "moved through the host, and count among the transfers.");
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
          "Over a quarter of the flops are repeated on every chip, not shared: those layers are "
          "small, or their sizes are not multiples of {}.",
          executable_.num_chips));
    }
  }

  // Code and prepared weights take room from the first launch on; all else only during one.
  void make_resident(const Progress& progress) {
    if (is_resident_) return;
    prepared_ = device_.allocate(executable_.prepared_bytes);
    if (device_.chip_count() > 1) {
      place_ = device_.allocate(sizeof(int32_t));
      for (int32_t chip = 0; chip < device_.chip_count(); ++chip) {
        device_.copy_to_device(place_, HostData::own(std::vector{chip}), 0, chip);
      }
    }
    if (!executable_.setup.cores.empty()) setup_ = device_.load_code(executable_.setup.cores);
    if (!executable_.main.cores.empty()) {
      main_ = device_.load_code(sample_ ? sample_->cores() : executable_.main.cores);
    }
    // The queue runs in order, so an empty transfer's fence stands for the code's.
    finish(device_, device_.copy_to_device({}, {}), "upload", progress);
    is_resident_ = true;
  }

  driver::LaunchCommand bind(const Tensors& tensors, const Progress& progress) {
    driver::LaunchCommand command;
    std::vector<int64_t> addresses;
    addresses.reserve(tensors.inputs.size() + tensors.outputs.size() + 1);
    for (const ChipStorage* input : tensors.inputs) addresses.push_back(input->memory().address());
    if (device_.chip_count() > 1) addresses.push_back(place_.address());
    for (const ChipStorage* output : tensors.outputs)
      addresses.push_back(output->memory().address());
    const Memory table = device_.allocate(std::ssize(addresses) * arch::kWordBytes);
    const Memory workspace = device_.allocate(executable_.workspace_bytes);
    const HostData entries = HostData::own(std::move(addresses));
    for (int64_t chip = 0; chip < device_.chip_count(); ++chip) {
      finish(device_, device_.copy_to_device(table, entries, 0, chip), "upload", progress);
    }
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
      report.counters =
          probes_.recorder->program(name, code, device_, launch, report.kernels).counters();
    } catch (const Fault& fault) {
      throw attribute_fault(fault, code, device_.core_count(), probes_.recorder->running());
    }
  }

  void charge_upload(const Tensors& tensors, size_t input, const Progress& progress,
                     Report& report) {
    charge(&driver::Device::copy_to_device, executable_.inputs[input].name,
           tensors.inputs[input]->memory(), device_.chip_count(), "upload", progress, report);
  }

  void charge(decltype(&driver::Device::copy_to_host) copy, const std::string& tensor,
              const Memory& memory, int64_t chips, std::string_view phase, const Progress& progress,
              Report& report) {
    for (int64_t chip = 0; chip < chips && memory.bytes() > 0; ++chip) {
      const auto command = [&] {
        const driver::Fence fence =
            (device_.*copy)(memory, HostData::none(memory.bytes()), 0, chip);
        return finish(device_, fence, phase, progress);
      };
      report.transfer_cycles +=
          probes_.recorder->transfer(phase, tensor, chip, device_, command).cycles();
      report.transfer_bytes += memory.bytes();
    }
  }

  driver::Device device_;
  const Probes probes_;
  const Executable executable_;
  const std::vector<Report::Kernel> kernels_;
  History history_;
  std::optional<LayerSample> sample_;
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
        has_values_(!options.timing_only) {
    device_.set_watchdog(options.watchdog_cycles);
  }

  std::unique_ptr<Storage> allocate(const TensorType& type) override {
    return std::make_unique<ChipStorage>(device_, type, has_values_);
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
    const int64_t capacity = device_.dram_capacity();
    if (needed > capacity) {
      throw OutOfMemory(fmt::format("the executable does not fit the DRAM of '{}': {} bytes are "
                                    "needed, and {} are available",
                                    chip_.name(), needed, capacity),
                        needed, capacity);
    }
    return std::make_unique<ChipProgram>(device_, probes_, std::move(executable), earlier_loads);
  }

 private:
  driver::Device device_;
  Probes probes_;
  Chip chip_;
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
  platform.on_mark = std::bind_front(&Recorder::on_mark, probes.recorder);
  if (options.timing_only) {
    probes.steered = std::make_shared<Steered>();
    probes.routing_skew = options.routing_skew;
    probes.samples_layers = options.samples_layers;
    platform.detail = [now = probes.steered](int64_t core, int64_t word) {
      return now->steering->detail(*now->code, core, word);
    };
    platform.draw = [now = probes.steered](int64_t core, int64_t word, int64_t address) {
      return now->steering->draw(*now->code, core, word, address);
    };
  }
  std::unique_ptr<arch::Bus> bus =
      target == Target::sim
          ? simulator::open(chip, platform)
          : rtl::open(chip, {.platform = platform, .waves = options.waves, .progress = progress});
  return std::make_unique<ChipBackend>(std::move(bus), chip, options, std::move(probes));
}

}  // namespace tilery::runtime
