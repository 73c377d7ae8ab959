// Executables on a chip, through the driver.
#include <fmt/core.h>

#include <utility>

#include "runtime/attribution.hpp"
#include "runtime/chip_storage.hpp"

namespace tilery::runtime {
namespace {

using driver::HostData;
using driver::Memory;

const Memory& memory_of(const Storage* tensor) {
  return static_cast<const ChipStorage*>(tensor)->memory();
}

class ChipProgram : public Runnable {
 public:
  ChipProgram(driver::Device device, Executable executable)
      : device_(std::move(device)),
        executable_(std::move(executable)),
        kernels_(list_kernels(executable_.main)) {}

  [[nodiscard]] const Executable* executable() const override { return &executable_; }

  Report run(const Arguments& arguments, const Progress& progress) override {
    make_resident(progress);
    const driver::LaunchCommand command = bind(arguments, progress);
    Report report;
    report.kernels = kernels_;
    if (arguments.new_weights && !executable_.setup.cores.empty()) {
      report.setup_runs = 1;
      report.setup_cycles =
          execute(executable_.setup, setup_, command, "set up", progress).cycles();
    }
    // Transfers without data cost what real ones do, whatever the user uploads or downloads.
    for (size_t i = 0; i < arguments.inputs.size(); ++i) {
      if (executable_.inputs[i].is_weight || executable_.inputs[i].is_updated) continue;
      charge(&driver::Device::copy_to_device, arguments.inputs[i], "upload", progress, report);
    }
    if (!executable_.main.cores.empty()) {
      const auto completion = execute(executable_.main, main_, command, "simulate", progress);
      report.counters = completion.counters();
      attribute_counters(completion, report.kernels);
    }
    for (const Storage* output : arguments.outputs) {
      charge(&driver::Device::copy_to_host, output, "download", progress, report);
    }
    return report;
  }

 private:
  // Code and prepared weights take room from the first launch on; all else only during one.
  void make_resident(const Progress& progress) {
    if (is_resident_) return;
    prepared_ = device_.allocate(executable_.prepared_bytes);
    if (!executable_.setup.cores.empty()) setup_ = device_.load_code(executable_.setup.cores);
    if (!executable_.main.cores.empty()) main_ = device_.load_code(executable_.main.cores);
    // The queue runs in order, so an empty transfer's fence stands for the code's.
    finish(device_, device_.copy_to_device({}, {}), "upload", progress);
    is_resident_ = true;
  }

  driver::LaunchCommand bind(const Arguments& arguments, const Progress& progress) {
    driver::LaunchCommand command;
    std::vector<int64_t> addresses;
    for (const auto* tensors : {&arguments.inputs, &arguments.outputs}) {
      for (const Storage* tensor : *tensors) addresses.push_back(memory_of(tensor).address());
    }
    const Memory table = device_.allocate(std::ssize(addresses) * arch::kWordBytes);
    const Memory workspace = device_.allocate(executable_.workspace_bytes);
    finish(device_, device_.copy_to_device(table, HostData::own(std::move(addresses))), "upload",
           progress);
    command.arguments[Executable::kTableRegister - 1] = table.address();
    command.arguments[Executable::kWorkspaceRegister - 1] = workspace.address();
    command.arguments[Executable::kPreparedRegister - 1] = prepared_.address();
    command.uses = {table, workspace};
    return command;
  }

  driver::Completion execute(const Executable::Code& code, const Memory& words,
                             driver::LaunchCommand command, std::string_view phase,
                             const Progress& progress) {
    command.code = words;
    command.marks = std::ssize(code.kernels);
    if (progress && !progress(phase, 0, command.marks)) throw Cancelled();
    try {
      return finish(device_, device_.launch(std::move(command)), phase, progress);
    } catch (const Fault& fault) {
      throw attribute_fault(fault, code);
    }
  }

  void charge(decltype(&driver::Device::copy_to_host) copy, const Storage* tensor,
              std::string_view phase, const Progress& progress, Report& report) {
    const Memory& memory = memory_of(tensor);
    if (memory.bytes() == 0) return;
    const driver::Fence fence = (device_.*copy)(memory, HostData::none(memory.bytes()), 0);
    report.transfer_cycles += finish(device_, fence, phase, progress).cycles();
    report.transfer_bytes += memory.bytes();
  }

  driver::Device device_;
  const Executable executable_;
  const std::vector<Report::Kernel> kernels_;
  bool is_resident_ = false;
  Memory prepared_;
  Memory setup_;
  Memory main_;
};

class ChipBackend : public Backend {
 public:
  ChipBackend(std::unique_ptr<arch::Bus> bus, Chip chip, const DeviceOptions& options)
      : device_(std::move(bus)), chip_(std::move(chip)), has_values_(!options.timing_only) {
    device_.set_watchdog(options.watchdog_cycles);
  }

  std::unique_ptr<Storage> allocate(const TensorType& type) override {
    return std::make_unique<ChipStorage>(device_, type, has_values_);
  }

  std::unique_ptr<Runnable> compile(const Graph& /*graph*/, const Progress& /*progress*/) override {
    throw Error("a chip runs executables, not graphs");
  }

  std::unique_ptr<Runnable> load(Executable executable) override {
    executable.verify();
    executable.check_runs_on(chip_);
    const int64_t needed = executable.dram_bytes();
    const int64_t capacity = device_.dram_capacity();
    if (needed > capacity) {
      throw OutOfMemory(fmt::format("the executable does not fit the DRAM of '{}': {} bytes are "
                                    "needed, and {} are available",
                                    chip_.name(), needed, capacity),
                        needed, capacity);
    }
    return std::make_unique<ChipProgram>(device_, std::move(executable));
  }

 private:
  driver::Device device_;
  Chip chip_;
  bool has_values_;
};

}  // namespace

std::unique_ptr<Backend> open_chip(std::unique_ptr<arch::Bus> bus, const Chip& chip,
                                   const DeviceOptions& options) {
  return std::make_unique<ChipBackend>(std::move(bus), chip, options);
}

}  // namespace tilery::runtime
