#include "core/core_model.hpp"

#include <algorithm>

#include "core/compute_engines.hpp"
#include "core/copy_engine.hpp"
#include "core/fetcher.hpp"
#include "core/sequencer.hpp"

namespace tilery::simulator {

using arch::Counter;

struct CoreModel::Units {
  Units(CoreParts& parts, GlobalMemory& memory, Cycle start, arch::CodeRange code,
        const std::array<uint64_t, 3>& arguments)
      : load(parts, arch::Engine::load),
        store(parts, arch::Engine::store),
        matrix(parts),
        vector(parts),
        fetcher(parts.chip, memory, code, start),
        sequencer(parts, fetcher, engines, start, arguments) {}

  CopyEngine load;
  CopyEngine store;
  MatrixEngine matrix;
  VectorEngine vector;
  Sequencer::Engines engines{&load, &store, &matrix, &vector};
  Fetcher fetcher;
  Sequencer sequencer;
};

CoreModel::CoreModel(const sc_core::sc_module_name& name, Kernel& kernel,
                     const arch::ChipSpec& chip, const Options& options, int number,
                     CoreListener& listener, AddressSpace& global_accesses)
    : Process(name, kernel, number),
      master_(kernel),
      parts_{chip, options, number, listener, master_, global_accesses, kernel.pacer(), *this} {
  if (options.timing_only) return;
  scratchpad_ = allocate_zeroed(chip.core.scratchpad.size + LocalMemory::kSlack);
  accumulators_ = allocate_zeroed(chip.core.accumulators.size + LocalMemory::kSlack);
  parts_.local = {scratchpad_.get(), accumulators_.get()};
}

CoreModel::~CoreModel() = default;

void CoreModel::clear() {
  stop();
  units_.reset();
  inbox_.clear();
  parts_.local_accesses.clear();
  parts_.semaphores.clear();
  parts_.transfer_port.clear();
  parts_.counters = {};
}

void CoreModel::start(Cycle at, arch::CodeRange code, const std::array<uint64_t, 3>& arguments) {
  units_ = std::make_unique<Units>(parts_, master_, at, code, arguments);
  state_ = State::running;
  wake_at(at);
}

void CoreModel::stop() {
  state_ = State::halted;
  cancel_wake();
}

void CoreModel::receive(Cycle at, const Signal& signal) {
  if (state_ == State::halted) return;
  inbox_.emplace_back(at, signal);
  state_ = State::running;
  wake_at(at);
}

void CoreModel::act(Cycle now) {
  Cycle next = kNever;
  try {
    for (; !inbox_.empty() && inbox_.front().first <= now; inbox_.pop_front()) {
      parts_.semaphores.give(inbox_.front().second);
    }
    next = advance_units(now);
  } catch (Fault& fault) {
    if (fault.site == arch::Site::kNone) fault.site = advancing_->site();
    return parts_.listener.on_fault(fault);
  }
  if (!inbox_.empty()) next = std::min(next, inbox_.front().first);

  if (units_->sequencer.has_halted()) {
    stop();
  } else if (next == kNever) {
    state_ = State::stuck;
  } else {
    return wake_at(std::min(next, 2 * kLongestLaunch));
  }
  parts_.listener.on_rest();
}

Cycle CoreModel::advance_units(Cycle now) {
  Sequencer& sequencer = units_->sequencer;
  Fetcher& fetcher = units_->fetcher;
  for (;;) {
    if (const uint32_t raised = parts_.semaphores.collect_raised()) {
      for (Engine* engine : units_->engines) engine->on_raised(raised, now);
    }
    for (Engine* engine : units_->engines) {
      if (engine->due() > now) continue;
      advancing_ = engine;
      engine->advance(now);
    }
    if (fetcher.due() <= now) fetcher.advance(now);
    if (sequencer.due() <= now || sequencer.due() == kNever) {
      advancing_ = &sequencer;
      sequencer.advance(now);
    }

    Cycle next = std::min(fetcher.due(), sequencer.due());
    for (const Engine* engine : units_->engines) next = std::min(next, engine->due());
    if (next > now && !parts_.semaphores.any_raised()) return next;
  }
}

void CoreModel::read_local(int64_t address, std::span<std::byte> bytes) const {
  std::copy_n(parts_.local.at(address), bytes.size(), bytes.begin());
}

void CoreModel::read_global(int64_t address, std::span<std::byte> bytes) const {
  master_.peek(address, bytes.data(), std::ssize(bytes));
}

Core::Wait CoreModel::wait(int unit) const {
  if (!units_) return {};
  return unit == arch::Site::kSequencer ? units_->sequencer.wait() : units_->engines[unit]->wait();
}

void CoreModel::add_counters(Cycle now, arch::Counters& counters) const {
  if (!units_) return;
  const auto add_engine = [&](const Engine& engine, Counter busy, Counter stall) {
    counters[busy] += engine.busy_until(now);
    counters[stall] += engine.stall_until(now);
  };
  add_engine(units_->load, Counter::load_busy, Counter::load_stall);
  add_engine(units_->store, Counter::store_busy, Counter::store_stall);
  add_engine(units_->matrix, Counter::matrix_busy, Counter::matrix_stall);
  add_engine(units_->vector, Counter::vector_busy, Counter::vector_stall);
  units_->sequencer.add_counters(now, counters);
  counters[Counter::scratchpad_busy] += parts_.transfer_port.busy();
  counters[Counter::scratchpad_stall] += parts_.transfer_port.stall();
  counters += parts_.counters;
}

}  // namespace tilery::simulator
