#include "tilery/simulator/simulator.hpp"

#include <fmt/core.h>

#include <new>
#include <string>
#include <vector>

#include "core/core_model.hpp"
#include "host/command_processor.hpp"
#include "interconnect/fabric.hpp"
#include "platform.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/link_topology.hpp"
#include "values/value_queue.hpp"

namespace tilery::simulator {
namespace {

void check_chips(const arch::ChipSpec& chip, const Options& options) {
  const int64_t chips = options.chips;
  arch::check_wiring(chip, chips);
  // The event queue has a place for each core, and one for the fabric.
  const auto most = static_cast<int64_t>(Kernel::kTicksPerCycle - 1) / chip.core.count;
  if (chips > most) {
    throw Error(fmt::format("num_chips is from 1 to {} for a chip with core.count = {}, not {}",
                            most, chip.core.count, chips));
  }
  if (chips > 1 && options.observer) throw Error("only a single chip can have an observer");
}

/// The chips' modules, wired together.
class Platform : public sc_core::sc_module {
 public:
  Platform(const sc_core::sc_module_name& name, Kernel& kernel, const arch::ChipSpec& chip,
           const Options& options, const HostMemory& host, ValueQueue& values,
           const CoreFactory& make_core)
      : sc_module(name),
        event_queue_("event_queue", kernel,
                     options.chips * chip.core.count + (options.chips > 1 ? 1 : 0)),
        processor_("command_processor", kernel, chip, host, options, fabric_, values),
        fabric_(chip, kernel, event_queue_, processor_),
        global_accesses_(options.chips) {
    const Board board{kernel,          chip,       options, values,
                      event_queue_,    processor_, fabric_, processor_.steady_state(),
                      global_accesses_};
    const auto chips = static_cast<int>(options.chips);
    for (int place = 0; place < chips; ++place) {
      const std::string die_name = "chip" + std::to_string(place);
      dies_.push_back(std::make_unique<Die>(die_name.c_str(), board, place, make_core));
      processor_.attach(*dies_.back());
      fabric_.attach(*dies_.back());
    }
  }

  CommandProcessor& processor() { return processor_; }

 private:
  EventQueue event_queue_;
  CommandProcessor processor_;
  Fabric fabric_;
  std::vector<AddressSpace> global_accesses_;
  std::vector<std::unique_ptr<Die>> dies_;
};

class SimulatedBus final : public arch::Bus {
 public:
  SimulatedBus(const Chip& chip, const Options& options, const CoreFactory& make_core)
      : chip_(chip.spec()), options_(options), values_(chip_, options) {
    const Kernel::Scope scope(kernel_);
    platform_ =
        std::make_unique<Platform>("board", kernel_, chip_, options_, host_, values_, make_core);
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

}  // namespace

std::unique_ptr<arch::Bus> open_platform(const Chip& chip, const Options& options,
                                         const CoreFactory& make_core) {
  check_chips(chip.spec(), options);
  return std::make_unique<SimulatedBus>(chip, options, make_core);
}

std::unique_ptr<arch::Bus> open(const Chip& chip, const Options& options) {
  return open_platform(chip, options, [](const char* name, const CoreAdapter& adapter) {
    return std::make_unique<CoreModel>(name, adapter);
  });
}

}  // namespace tilery::simulator
