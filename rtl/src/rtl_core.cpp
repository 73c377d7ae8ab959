#include "rtl_core.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "axi/read_channels.hpp"
#include "axi/write_channels.hpp"
#include "core/split_mix.hpp"
#include "tilery/arch/address.hpp"

namespace tilery::rtl {
namespace {

using arch::Counter;
using arch::Site;
using simulator::Fault;
using simulator::Signal;

/// The unit of a fault that an arriving signal caused.
constexpr uint32_t kNetworkUnit = 7;

/// A core keeps the counters after `cycles`, up to this one, and then `bank_stall`.
constexpr size_t kCoreCounters = static_cast<size_t>(arch::Counter::accumulator_bytes);
static_assert(sizeof(Outputs::counters) == (kCoreCounters + 1) * sizeof(int64_t));
static_assert(sizeof(Outputs::lacking) == Site::kUnits * sizeof(uint32_t));

template <class Entry, size_t kBytes>
Entry entry(const Wide<kBytes>& pin, size_t index) {
  Entry value = 0;
  std::memcpy(&value, &pin[index * sizeof value], sizeof value);
  return value;
}

using EngineCounters = std::array<Counter, arch::kEngines>;
constexpr EngineCounters kBusy = {Counter::load_busy, Counter::store_busy, Counter::matrix_busy,
                                  Counter::vector_busy};
constexpr EngineCounters kStall = {Counter::load_stall, Counter::store_stall, Counter::matrix_stall,
                                   Counter::vector_stall};

std::array<int64_t, arch::kEngines> engine_counters(const Outputs& pins,
                                                    const EngineCounters& which) {
  std::array<int64_t, arch::kEngines> values{};
  std::ranges::transform(which, values.begin(), [&](Counter counter) {
    return entry<int64_t>(pins.counters, static_cast<size_t>(counter) - 1);
  });
  return values;
}

}  // namespace

struct RtlCore::Launch {
  explicit Launch(RtlCore& core)
      : monitor(
            core.adapter_.chip, core.adapter_.options, core.adapter_.number,
            core.adapter_.global_accesses[0],
            [&core](int number) -> auto& { return core.peer(number).local_accesses_; }, core),
        reads(core.adapter_.chip, core.master_, {core.stall_seed_, 2 * core.adapter_.number}),
        writes(core.adapter_.chip, core.master_, {core.stall_seed_, 2 * core.adapter_.number + 1},
               [this, &core](int64_t address, std::span<std::byte> bytes) {
                 if (address < arch::kPeerScratchpadBase)
                   core.master_.poke(address, bytes.data(), std::ssize(bytes));
                 monitor.count_stored(std::ssize(bytes));
               },
               {&core.adapter_.port.route(),
                [&core](int number) -> auto& { return core.peer(number).open_inbound_port(); }}),
        inbound(core.adapter_.chip, {core.stall_seed_, -1 - core.adapter_.number}) {}

  Monitor monitor;
  ReadChannels reads;
  WriteChannels writes;
  InboundPort inbound;
  simulator::Inbox inbox;
  bool has_code = false;
  uint64_t last_sender = Site::kNone;  ///< of the signal that was taken in most recently

  /// Before the first request: a cycle in reset, and one in which the fetcher makes that request.
  /// The launch latency covers both.
  Cycle lead_in = 2;
  bool is_mid_cycle = false;
  Cycle clocked = -1;
  Inputs inputs;
  Outputs outputs;  ///< in cycle `clocked`
  Outputs next;     ///< in the cycle after
};

RtlCore::RtlCore(const sc_core::sc_module_name& name, const simulator::CoreAdapter& adapter,
                 MakeModel& make_model, uint64_t stall_seed, uint64_t register_seed,
                 const std::string& waves)
    : Process(name, adapter.kernel, adapter.number),
      adapter_(adapter),
      stall_seed_(stall_seed),
      master_(adapter.kernel),
      waves_(waves.empty() ? nullptr : std::make_unique<arch::Draft>(waves)),
      model_(make_model(waves_ ? waves_->path().c_str() : nullptr,
                        simulator::split_mix(register_seed, adapter.number))),
      scratchpad_(*model_, "u_scratchpad.u_memory", adapter.chip.scratchpad_section()),
      accumulators_(*model_, "u_accumulators.u_memory", adapter.chip.accumulator_section()) {
  master_.socket.bind(adapter.port.socket);
}

RtlCore::~RtlCore() {
  launch_.reset();
  model_.reset();  // which closes the waves
  if (!waves_) return;
  // A destructor has nobody to throw to. A core that never started has no waves.
  const std::error_code error = waves_->publish();
  if (error && error != std::errc::no_such_file_or_directory) {
    std::fprintf(stderr, "tilery: cannot keep the waves '%s': %s\n", waves_->path().c_str(),
                 error.message().c_str());
  }
}

void RtlCore::clear() {
  stop();
  launch_.reset();
  local_accesses_ = {};
}

RtlCore& RtlCore::peer(int core) const {
  return dynamic_cast<RtlCore&>(adapter_.listener.peer(core));
}

InboundPort& RtlCore::open_inbound_port() {
  if (!launch_) prepare({}, {});
  if (!std::exchange(is_clocked_, true)) wake_at(kernel_.now() + 1);
  return launch_->inbound;
}

void RtlCore::prepare(arch::CodeRange code, const std::array<uint64_t, 3>& arguments) {
  launch_ = std::make_unique<Launch>(*this);
  launch_->has_code = code.words > 0;
  model_->hold({.core_number = static_cast<uint32_t>(adapter_.number),
                .core_count = static_cast<uint32_t>(adapter_.chip.core.count),
                .dram_size = static_cast<uint64_t>(adapter_.chip.dram.capacity),
                .shared_sram_size = static_cast<uint64_t>(adapter_.chip.shared_sram.size),
                .code_addr = code.address,
                .code_words = code.words,
                .argument1 = arguments[0],
                .argument2 = arguments[1],
                .argument3 = arguments[2]});
}

void RtlCore::start(Cycle at, arch::CodeRange code, const std::array<uint64_t, 3>& arguments) {
  prepare(code, arguments);
  state_ = State::running;
  is_clocked_ = true;
  wake_at(at);
}

void RtlCore::stop() {
  state_ = State::halted;
  is_clocked_ = false;
  cancel_wake();
}

void RtlCore::receive(Cycle at, const Signal& signal) {
  if (state_ == State::halted) return;
  launch_->inbox.add(at, signal);
  state_ = State::running;
}

void RtlCore::act(Cycle now) {
  if (!is_clocked_) return;
  Launch& launch = *launch_;
  try {
    if (std::exchange(launch.is_mid_cycle, false)) {
      if (const char* reason = model_->sample(launch.next)) throw DesignError(reason);
      if (launch.clocked == now) return end_cycle();
    }
    if (launch.lead_in == 0) return begin_cycle(now);
    launch.inputs.reset = launch.lead_in == 2;
    clock(launch.lead_in--);
  } catch (const Fault& fault) {
    adapter_.supervisor.on_fault(fault);
  } catch (const DesignError& error) {
    throw Error(fmt::format("the RTL of core {} failed in cycle {} of a launch: {}",
                            adapter_.number, now, error.what()));
  }
}

void RtlCore::clock(Cycle early) {
  constexpr int64_t kCycleCost = 10'000;
  const auto period = static_cast<uint64_t>(1e12 / adapter_.chip.clock);
  const auto cycle = static_cast<uint64_t>(std::max<Cycle>(kernel_.since_power_on() - early, 0));
  wake_on(model_->clock(launch_->inputs, cycle * period, period));
  launch_->is_mid_cycle = true;
  kernel_.pacer().spend(kCycleCost);
}

void RtlCore::begin_cycle(Cycle now) {
  Launch& launch = *launch_;
  launch.clocked = now;
  launch.outputs = launch.next;
  launch.inbound.serve(now, launch.outputs, launch.inputs);
  if (state_ == State::halted) {
    Inputs& pins = launch.inputs;
    pins.receive = pins.axi_arready = pins.axi_rvalid = pins.axi_bvalid = false;
    return clock(0);
  }
  if (launch.outputs.mark) adapter_.supervisor.on_mark(0, launch.outputs.mark_slot);
  launch.reads.serve(now, launch.outputs, launch.inputs);
  launch.writes.serve(now, launch.outputs, launch.inputs);

  launch.inputs.receive = !launch.inbox.empty() && launch.inbox.front().first <= now;
  if (launch.inputs.receive) {
    const Signal& signal = launch.inbox.front().second;
    launch.inputs.receive_mask = signal.mask;
    launch.inputs.receive_amount = static_cast<uint32_t>(signal.amount);
  }
  clock(0);
}

void RtlCore::end_cycle() {
  Launch& launch = *launch_;
  const bool was_running = state_ != State::halted;
  if (was_running) report_events();
  if (!was_running || launch.outputs.halted) {
    launch.outputs = launch.next;
    state_ = State::halted;
    is_clocked_ = !launch.inbound.is_idle();
    if (is_clocked_) wake_at(launch.clocked + 1);
    if (was_running) adapter_.supervisor.on_rest();
    return;
  }
  wake_at(launch.clocked + 1);
  const bool is_stuck = launch.outputs.stuck && !launch.inputs.receive && launch.inbox.empty();
  const State before = std::exchange(state_, is_stuck ? State::stuck : State::running);
  if (is_stuck && before != State::stuck) adapter_.supervisor.on_rest();
}

void RtlCore::report_events() {
  Launch& launch = *launch_;
  if (const Outputs& next = launch.next; next.fault_code != 0) {
    throw Fault{static_cast<arch::FaultCode>(next.fault_code),
                static_cast<int64_t>(next.fault_value),
                next.fault_unit == kNetworkUnit ? launch.last_sender
                                                : site(next.fault_unit, next.fault_word)};
  }

  const Outputs& pins = launch.outputs;
  launch.monitor.observe({pins.trace_decode, static_cast<int64_t>(pins.trace_offset),
                          pins.trace_word, static_cast<int64_t>(pins.trace_value),
                          pins.trace_execute, pins.trace_start, pins.trace_retire, launch.clocked,
                          engine_counters(launch.next, kBusy),
                          engine_counters(launch.next, kStall)});
  if (launch.inputs.receive) {
    launch.monitor.receive(launch.inbox.front().second);
    launch.last_sender = launch.inbox.front().second.site;
    launch.inbox.pop_front();
  }
  if (!pins.send) return;
  const uint32_t furthest = std::max(pins.send_core, pins.send_last_core);
  if (pins.send_unit >= arch::kEngines ||
      (!pins.send_to_all && furthest >= adapter_.chip.core.count)) {
    throw DesignError(fmt::format("unit {} signalled core {}, and one of them does not exist",
                                  pins.send_unit, furthest));
  }
  const Signal signal{pins.send_mask, pins.send_amount, site(pins.send_unit, pins.send_word),
                      launch.monitor.sent_history(static_cast<int>(pins.send_unit))};
  if (pins.send_to_all)
    return adapter_.listener.on_signal(simulator::CoreListener::kAllCores, signal);
  if (pins.send_last_core > pins.send_core && pins.send_core_stride == 0)
    throw DesignError("it signalled a group with a stride of 0");
  const arch::CoreSet receivers{static_cast<int>(pins.send_core),
                                static_cast<int>(pins.send_last_core),
                                static_cast<int>(pins.send_core_stride)};
  for (int i = 0; i < receivers.size(); ++i) adapter_.listener.on_signal(receivers[i], signal);
}

uint64_t RtlCore::site(uint32_t unit, uint64_t word) const {
  return Site{adapter_.number, static_cast<int>(unit), static_cast<int64_t>(word)}.pack();
}

simulator::Core::Wait RtlCore::wait(int unit) const {
  if (!launch_) return {};
  const auto lacking = entry<uint32_t>(launch_->outputs.lacking, unit);
  if (lacking == 0) return {};
  return {site(unit, entry<uint64_t>(launch_->outputs.waiting_word, unit)), lacking};
}

void RtlCore::add_counters(Cycle now, arch::Counters& counters) const {
  if (!launch_ || !launch_->has_code || launch_->clocked < 0) return;
  const Outputs& pins = now > launch_->clocked ? launch_->next : launch_->outputs;
  for (size_t i = 0; i < kCoreCounters; ++i) {
    counters.values[i + 1] += entry<int64_t>(pins.counters, i);
  }
  counters[Counter::bank_stall] += entry<int64_t>(pins.counters, kCoreCounters);
}

void RtlCore::read_local(int64_t address, std::span<std::byte> bytes) const {
  if (address < arch::kAccumulatorBase) return scratchpad_.read(address, bytes);
  accumulators_.read(address - arch::kAccumulatorBase, bytes);
}

void RtlCore::read_global(int64_t address, std::span<std::byte> bytes) const {
  master_.peek(address, bytes.data(), std::ssize(bytes));
}

}  // namespace tilery::rtl
