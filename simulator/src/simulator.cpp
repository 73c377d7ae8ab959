#include "tilery/simulator/simulator.hpp"

#include <new>
#include <string>
#include <vector>

#include "core/core_model.hpp"
#include "host/command_processor.hpp"
#include "platform.hpp"
#include "tilery/arch/error.hpp"
#include "values/value_queue.hpp"

namespace tilery::simulator {
namespace {

/// The chip's modules, wired together.
class Platform : public sc_core::sc_module {
 public:
  Platform(const sc_core::sc_module_name& name, Kernel& kernel, const arch::ChipSpec& chip,
           const Options& options, const HostMemory& host, ValueQueue& values,
           const CoreFactory& make_core)
      : sc_module(name),
        agenda_("agenda", kernel, chip.core.count),
        memory_("memory", kernel, chip, values),
        processor_("command_processor", kernel, chip, host, memory_, global_accesses_) {
    processor_.socket().bind(memory_.host_port().socket);
    for (int number = 0; number < chip.core.count; ++number) {
      const std::string core_name = "core" + std::to_string(number);
      const Seat seat{kernel, chip,       options,
                      number, processor_, global_accesses_,
                      values, agenda_,    memory_.core_port(number)};
      processor_.attach(*cores_.emplace_back(make_core(core_name.c_str(), seat)));
    }
  }

  CommandProcessor& processor() { return processor_; }

 private:
  AddressSpace global_accesses_;
  Agenda agenda_;
  MemorySystem memory_;
  CommandProcessor processor_;
  std::vector<std::unique_ptr<Core>> cores_;
};

class SimulatedBus final : public arch::Bus {
 public:
  SimulatedBus(const Chip& chip, const Options& options, const CoreFactory& make_core)
      : chip_(chip.spec()), options_(options), values_(chip_) {
    const Kernel::Scope scope(kernel_);
    platform_ =
        std::make_unique<Platform>("chip", kernel_, chip_, options_, host_, values_, make_core);
  }
  ~SimulatedBus() override {
    const Kernel::Scope scope(kernel_);
    platform_.reset();
  }

  uint64_t read_register(uint32_t offset) override {
    return platform_->processor().read_register(offset);
  }

  void write_register(uint32_t offset, uint64_t value) override {
    if (static_cast<arch::Register>(offset) == arch::Register::reset && (value & 1) != 0) {
      const Kernel::Scope scope(kernel_);
      platform_->processor().reset();
    } else {
      platform_->processor().write_register(offset, value);
    }
  }

  uint64_t map_host(std::byte* data, uint64_t bytes) override { return host_.map(data, bytes); }
  void unmap_host(uint64_t address) override { host_.unmap(address); }

  Wake wait_for_interrupt() override {
    CommandProcessor& processor = platform_->processor();
    if (!processor.is_interrupting() && processor.has_work()) run_slice(processor);
    if (processor.is_interrupting()) return Wake::interrupt;
    return processor.has_work() ? Wake::busy : Wake::idle;
  }

 private:
  void run_slice(CommandProcessor& processor) {
    const Kernel::Scope scope(kernel_);
    processor.resume();
    try {
      values_.run([this] { kernel_.run(); });
    } catch (const std::bad_alloc&) {
      processor.reset();
      throw Error("the host has too little memory for what the simulated chip holds");
    } catch (const sc_core::sc_report& report) {
      processor.reset();
      throw Error(std::string("the chip has stopped for good: ") + report.get_msg());
    } catch (...) {
      processor.reset();
      throw;
    }
  }

  arch::ChipSpec chip_;
  Options options_;
  HostMemory host_;
  ValueQueue values_;
  Kernel kernel_;
  std::unique_ptr<Platform> platform_;
};

std::unique_ptr<Core> make_core_model(const char* name, const Seat& seat) {
  return std::make_unique<CoreModel>(name, seat);
}

}  // namespace

std::unique_ptr<arch::Bus> open_platform(const Chip& chip, const Options& options,
                                         const CoreFactory& make_core) {
  return std::make_unique<SimulatedBus>(chip, options, make_core);
}

std::unique_ptr<arch::Bus> open(const Chip& chip, const Options& options) {
  return open_platform(chip, options, make_core_model);
}

}  // namespace tilery::simulator
