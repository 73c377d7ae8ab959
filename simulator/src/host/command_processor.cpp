#include "host/command_processor.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>

#include "check/hardware_checks.hpp"
#include "interconnect/fabric.hpp"
#include "tilery/arch/encoding.hpp"

namespace tilery::simulator {

using arch::Command;
using arch::FaultCode;
using arch::Register;
using arch::Site;

CommandProcessor::CommandProcessor(const sc_core::sc_module_name& name, Kernel& kernel,
                                   const arch::ChipSpec& chip, const HostMemory& host,
                                   const Options& options, Fabric& fabric, ValueQueue& values)
    : Process(name, kernel, Kernel::kTicksPerCycle - 1),
      chip_(chip),
      host_(host),
      options_(options),
      fabric_(fabric),
      memo_(values),
      host_links_(options.chips, HostLink(chip)),
      steady_(chip, [this] { return booked(); }) {
  for (int64_t place = 0; place < options.chips; ++place) {
    masters_.emplace_back(kernel, ("memory" + std::to_string(place)).c_str());
  }
}

void CommandProcessor::attach(Die& die) {
  masters_[dies_.size()].socket.bind(die.memory().host_port().socket);
  dies_.push_back(&die);
  for (const auto& core : die.cores()) cores_.push_back(core.get());
}

uint64_t CommandProcessor::read_register(uint32_t offset) const {
  switch (static_cast<Register>(offset)) {
    case Register::identity: return arch::kIdentityTag << 16 | arch::kIsaVersion;
    case Register::core_count: return chip_.core.count;
    case Register::chip_count: return dies_.size();
    case Register::dram_capacity: return chip_.dram.capacity;
    case Register::shared_sram_size: return chip_.shared_sram.size;
    case Register::ring_base: return registers_.ring_base;
    case Register::ring_entries: return registers_.ring_entries;
    case Register::doorbell: return registers_.doorbell;
    case Register::completed: return registers_.completed;
    case Register::interrupt_status: return registers_.interrupt_status;
    case Register::interrupt_enable: return registers_.interrupt_enable;
    case Register::watchdog: return watchdog_;
    case Register::last_mark: return registers_.last_mark;
    case Register::fault_code: return static_cast<uint64_t>(registers_.fault.code);
    case Register::fault_site: return registers_.fault.site;
    case Register::fault_value: return registers_.fault.value;
    case Register::fault_other_site: return registers_.fault.other_site;
    default: return offset % 8 == 0 ? read_window(offset) : 0;
  }
}

uint64_t CommandProcessor::read_window(uint32_t offset) const {
  if (offset >= arch::kWaitWindow) {
    const uint32_t unit = (offset - arch::kWaitWindow) / 16;
    if (unit / Site::kUnits >= cores_.size()) return 0;
    const Core::Wait wait =
        cores_[unit / Site::kUnits]->wait(static_cast<int>(unit % Site::kUnits));
    return offset % 16 == 0 ? wait.site : wait.lacking;
  }
  const uint32_t counter = (offset - arch::kCounterWindow) / 8;
  return counter < arch::kCounterNames.size() ? counters().values[counter] : 0;
}

void CommandProcessor::write_register(uint32_t offset, uint64_t value) {
  switch (static_cast<Register>(offset)) {
    case Register::ring_base: registers_.ring_base = value; break;
    case Register::ring_entries: registers_.ring_entries = value; break;
    case Register::doorbell: registers_.doorbell = value; break;
    case Register::interrupt_status: registers_.interrupt_status &= ~value; break;
    case Register::interrupt_enable: registers_.interrupt_enable = value; break;
    case Register::watchdog: watchdog_ = value; break;
    default: break;
  }
}

bool CommandProcessor::is_interrupting() const {
  return (registers_.interrupt_status & registers_.interrupt_enable) != 0;
}

bool CommandProcessor::has_work() const {
  return registers_.fault.code == FaultCode::none &&
         (step_ != Step::turn || registers_.doorbell > registers_.completed);
}

void CommandProcessor::reset() {
  end_command();
  for (Core* core : cores_) core->clear();
  registers_ = {};
}

void CommandProcessor::resume() {
  if (step_ == Step::turn) wake_at(kernel_.now());
}

void CommandProcessor::go(Step step, Cycle at) {
  step_ = step;
  wake_at(at);
}

void CommandProcessor::act(Cycle now) {
  try {
    switch (step_) {
      case Step::turn: return turn();
      case Step::dispatch: return dispatch(now);
      case Step::copy: return copy();
      case Step::play: return play(now);
      case Step::played: return finish_playing();
      case Step::watch: throw Fault{FaultCode::watchdog, launch_limit_};
      case Step::settle: return settle(now);
      case Step::complete: return complete();
    }
  } catch (const Fault& fault) {
    on_fault(fault);
  }
}

void CommandProcessor::turn() {
  if (!has_work()) return;
  kernel_.restart_time();
  active_.clear();
  if (registers_.ring_entries == 0) throw Fault{FaultCode::bad_command};
  const uint64_t address =
      registers_.ring_base + registers_.completed % registers_.ring_entries * sizeof(Command);
  const std::byte* const entry = host_.find(address, sizeof(Command));
  if (entry == nullptr) throw Fault{FaultCode::bad_host_address, static_cast<int64_t>(address)};
  std::memcpy(&command_, entry, sizeof(Command));
  if (command_.counters != 0) {
    host_.require(command_.counters, 2 * sizeof(arch::Counters));
    write_counters(command_.counters, counters());
  }
  named_ = chips_of_command();
  Tracer* const tracer = listening_tracer(options_);
  choose_stand_ins(tracer);
  Cycle fetched = 0;
  for (const size_t chip : active_) {
    dies_[chip]->restart(tracer);
    host_links_[chip].restart({tracer});
    fetched = host_links_[chip].fetch_command(0);
  }
  go(Step::dispatch, fetched);
}

std::vector<size_t> CommandProcessor::chips_of_command() const {
  constexpr uint32_t kCountMask = 0xff;
  const bool is_copy = command_.kind == Command::to_device || command_.kind == Command::to_host;
  const uint32_t allowed =
      Command::kInterrupt | (is_copy ? Command::kSeveralChips : kCountMask << Command::kChipsShift);
  std::vector<size_t> chips;
  if (command_.kind == Command::launch) {
    const size_t count = command_.flags >> Command::kChipsShift & kCountMask;
    chips.resize(count == 0 ? dies_.size() : count);
    std::iota(chips.begin(), chips.end(), 0);
  } else if (is_copy && (command_.flags & Command::kSeveralChips) != 0) {
    for (size_t chip = 0; chip < arch::kMaxChips; ++chip) {
      if ((command_.arguments[1 + chip / 64] >> chip % 64 & 1) != 0) chips.push_back(chip);
    }
  } else if (is_copy) {
    // An address on no chip faults once the command has been fetched.
    const uint64_t chip = command_.device >> arch::kChipAddressShift;
    chips = {chip < dies_.size() ? chip : 0};
  }
  if (chips.empty() || chips.back() >= dies_.size() || (command_.flags & ~allowed) != 0) {
    throw Fault{FaultCode::bad_command, command_.kind};
  }
  return chips;
}

void CommandProcessor::choose_stand_ins(Tracer* tracer) {
  const bool is_launch = command_.kind == Command::launch;
  Shortcuts* const shortcuts =
      is_launch && options_.timing_only ? options_.shortcuts.get() : nullptr;
  const Mirror mirror = shortcuts != nullptr ? shortcuts->mirror : Mirror{};
  fabric_.restart(is_launch ? std::ssize(named_) : 1, mirror, tracer);
  active_ = named_;
  if (mirror.period > 0) active_.resize(mirror.period);
  // Every link of a copy makes the same requests of a chip in the same state, so this is exact.
  if (!is_launch && tracer == nullptr) active_.resize(1);
  steady_.restart(shortcuts, std::ssize(active_));
}

void CommandProcessor::dispatch(Cycle now) {
  if (command_.kind == Command::launch) {
    if (command_.bytes > 0) host_.require(command_.host, command_.bytes);
    const bool memoises = options_.memoises_launches && !options_.timing_only &&
                          !options_.observer && listening_tracer(options_) == nullptr;
    return memoises && memo_.begin(command_, watchdog_, counters()) ? play(now) : launch(now);
  }
  if (command_.bytes == 0) return complete();
  const bool is_several = (command_.flags & Command::kSeveralChips) != 0;
  check_device_range(command_.device, command_.bytes, 1, is_several ? 1 : std::ssize(dies_));
  for (const size_t chip : active_) host_links_[chip].begin_copy(now, command_, masters_[chip]);
  copy();
}

void CommandProcessor::copy() {
  constexpr int64_t kChunkCost = 200'000;
  const HostLink& first = host_links_[active_.front()];
  const int64_t done = first.bytes_done();
  Cycle next = 0;
  for (size_t i = 0; i < named_.size(); ++i) {
    // Looked up each time, as the host may have unmapped it since.
    std::byte* const host = host_.find(command_.host + i * command_.arguments[0], command_.bytes);
    if (i < active_.size()) {
      next = host_links_[named_[i]].continue_copy(host);
    } else if (host != nullptr) {
      first.repeat(done, host, masters_[named_[i]]);
    }
    kernel_.pacer().spend(kChunkCost);
  }
  go(first.is_copying() ? Step::copy : Step::settle, next);
}

void CommandProcessor::launch(Cycle now) {
  constexpr int64_t kRangeWords = sizeof(arch::CodeRange) / arch::kWordBytes;
  check_device_range(command_.device, chip_.core.count * kRangeWords, arch::kWordBytes);
  registers_.last_mark = 0;
  marks_made_.clear();
  partial_marks_.clear();

  // The launch latency covers reading the table of code ranges.
  const Cycle start = now + std::max<Cycle>(whole(chip_.launch_latency * chip_.clock), 1);
  bool any_started = false;
  for (const size_t chip : active_) any_started |= start_cores(chip, start);
  if (!any_started) return go(Step::complete, start);
  const bool limited = watchdog_ != 0 && watchdog_ < kLongestLaunch;
  launch_limit_ = limited ? static_cast<Cycle>(watchdog_) : kLongestLaunch;
  go(Step::watch, start + launch_limit_);
}

// Time stands still until the tape has held to its end, since the model may yet have to run.
void CommandProcessor::play(Cycle now) {
  const LaunchMemo::Played played = memo_.play(kernel_.pacer());
  if (played == LaunchMemo::Played::differently) return launch(now);
  registers_.last_mark = memo_.last_mark();
  if (played == LaunchMemo::Played::partly) return go(Step::play, now);
  go(Step::played, now + memo_.played().counters[arch::Counter::cycles]);
}

void CommandProcessor::finish_playing() {
  for (const LaunchMemo::Mark& mark : memo_.played().marks) {
    arch::Counters total = memo_.start();
    publish_mark(mark.slot, total += mark.counters);
  }
  earlier_ += memo_.played().counters - (counters() - memo_.start());
  complete();
}

bool CommandProcessor::start_cores(size_t place, Cycle start) {
  auto address = static_cast<int64_t>(command_.device);
  bool any_started = false;
  for (const auto& core : dies_[place]->cores()) {
    arch::CodeRange code;
    for (uint64_t* word : {&code.address, &code.words}) {
      masters_[place].peek(address, reinterpret_cast<std::byte*>(word), arch::kWordBytes);
      address += arch::kWordBytes;
    }
    if (code.words == 0) continue;
    check_device_range(code.address, code.words, arch::kWordBytes);
    core->start(start, code, command_.arguments);
    any_started = true;
  }
  return any_started;
}

void CommandProcessor::settle(Cycle now) {
  Cycle flushed = now;
  for (const size_t chip : active_) flushed = std::max(flushed, dies_[chip]->memory().flush(now));
  go(Step::complete, flushed);
}

void CommandProcessor::complete() {
  memo_.on_completion(counters());
  if (command_.counters != 0)
    write_counters(command_.counters + sizeof(arch::Counters), counters());
  end_command();
  ++registers_.completed;
  if ((command_.flags & Command::kInterrupt) != 0) {
    registers_.interrupt_status |= arch::kInterruptDone;
  }
  if (is_interrupting() || !has_work()) return kernel_.pause();
  resume();
}

void CommandProcessor::end_command() {
  earlier_ = counters();
  step_ = Step::turn;
  cancel_wake();
  memo_.end();
  for (const size_t chip : active_) dies_[chip]->stop();
  fabric_.stop();
}

void CommandProcessor::on_rest() {
  // The working chips are the first, and the others keep what an earlier command left.
  const auto working = std::span(cores_).first(active_.size() * chip_.core.count);
  const auto any = [&](Core::State state) {
    return std::ranges::any_of(working, [&](const Core* core) { return core->state() == state; });
  };
  if (any(Core::State::running) || !fabric_.is_empty()) return;
  if (!any(Core::State::stuck)) return go(Step::settle, kernel_.now());

  Fault deadlock{FaultCode::deadlock};
  for (const Core* core : working) {
    for (int unit = 0; unit < Site::kUnits; ++unit) {
      deadlock.site = std::min(deadlock.site, core->wait(unit).site);
    }
  }
  on_fault(deadlock);
}

void CommandProcessor::on_fault(const Fault& fault) {
  end_command();
  registers_.fault = fault;
  registers_.interrupt_status |= arch::kInterruptFault;
  kernel_.pause();
}

// Chips may be in different kernels at one time, as a pipeline's stages are. So a mark has each
// chip's counters from when that chip made it, and the time from when the last did.
void CommandProcessor::on_mark(int64_t chip, int64_t slot) {
  const auto entry = partial_marks_.try_emplace({slot, marks_made_[{chip, slot}]++}).first;
  PartialMark& mark = entry->second;
  dies_[chip]->add_counters(mark.counters);
  host_links_[chip].add_counters(mark.counters);
  if (++mark.chips < active_.size()) return;

  fabric_.add_counters(mark.counters);
  const arch::Counters total = totals(mark.counters);
  partial_marks_.erase(entry);
  steady_.begin_kernel(kernel_.now());
  memo_.on_mark(slot, total);
  publish_mark(slot, total);
}

void CommandProcessor::publish_mark(int64_t slot, const arch::Counters& total) {
  registers_.last_mark = slot + 1;
  if (options_.on_mark) options_.on_mark(slot, total);
  const uint64_t offset = slot * sizeof(arch::Counters);
  if (offset + sizeof(arch::Counters) <= command_.bytes)
    write_counters(command_.host + offset, total);
}

void CommandProcessor::check_device_range(uint64_t address, uint64_t count, int64_t size,
                                          int64_t chips) const {
  constexpr uint64_t kPastEveryMemory = uint64_t{1} << 56;
  auto begin = static_cast<int64_t>(address);
  if (address >= kPastEveryMemory) throw Fault{FaultCode::global_bounds, begin};
  check_aligned(begin, size);
  if (arch::chip_of(begin) < chips) begin = arch::within_chip(begin);
  check_global(chip_, {begin, static_cast<int64_t>(std::min(count, kPastEveryMemory)) * size});
}

arch::Counters CommandProcessor::counters() const {
  if (step_ != Step::turn) return totals(booked());
  arch::Counters total = earlier_;
  total[arch::Counter::cycles] = kernel_.since_power_on();
  return total;
}

arch::Counters CommandProcessor::booked() const {
  arch::Counters counters;
  fabric_.add_counters(counters);
  for (const size_t chip : active_) {
    dies_[chip]->add_counters(counters);
    host_links_[chip].add_counters(counters);
  }
  return counters;
}

arch::Counters CommandProcessor::totals(arch::Counters booked) const {
  booked += steady_.replayed(booked);
  for (int64_t& count : booked.values) count *= std::ssize(named_) / std::ssize(active_);
  booked += earlier_;
  booked[arch::Counter::cycles] = kernel_.since_power_on();
  return booked;
}

void CommandProcessor::write_counters(uint64_t address, const arch::Counters& counters) const {
  if (std::byte* const record = host_.find(address, sizeof(arch::Counters))) {
    std::memcpy(record, counters.values.data(), sizeof(arch::Counters));
  }
}

}  // namespace tilery::simulator
