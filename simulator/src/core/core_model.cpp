#include "core/core_model.hpp"

#include <algorithm>

#include "core/compute_engines.hpp"
#include "core/copy_engine.hpp"
#include "core/fetcher.hpp"
#include "core/sequencer.hpp"
#include "values/value_queue.hpp"

namespace tilery::simulator {

using arch::Counter;

CoreParts& CoreParts::peer(int core) const {
  return static_cast<CoreModel&>(listener.peer(core)).parts();
}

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

CoreModel::CoreModel(const sc_core::sc_module_name& name, const CoreAdapter& adapter)
    : sc_module(name),
      master_(adapter.kernel),
      parts_{adapter, master_, adapter.port.route(), adapter.kernel.pacer(), *this} {
  parts_.event_queue.enrol(adapter.number, *this);
  master_.socket.bind(adapter.port.socket);
  if (adapter.options.timing_only && !adapter.options.detail) return;
  scratchpad_ = allocate_zeroed(adapter.chip.core.scratchpad.size + LocalMemory::kSlack);
  accumulators_ = allocate_zeroed(adapter.chip.core.accumulators.size + LocalMemory::kSlack);
  parts_.local = {scratchpad_.get(), accumulators_.get()};
}

CoreModel::~CoreModel() = default;

void CoreModel::clear() {
  stop();
  units_.reset();
  inbox_.clear();
  parts_.local_accesses = {};
  parts_.semaphores.clear();
  parts_.transfer_port.clear();
  parts_.banks.clear();
  parts_.counters = {};
}

void CoreModel::start(Cycle at, arch::CodeRange code, const std::array<uint64_t, 3>& arguments) {
  units_ = std::make_unique<Units>(parts_, master_, at, code, arguments);
  state_ = State::running;
  others_due_ = at;
  parts_.event_queue.start(parts_.number, at);
}

void CoreModel::stop() {
  state_ = State::halted;
  parts_.event_queue.cancel(parts_.number);
}

void CoreModel::receive(Cycle at, const Signal& signal) {
  if (state_ == State::halted) return;
  inbox_.add(at, signal);
  state_ = State::running;
  others_due_ = std::min(others_due_, at);
  parts_.event_queue.hasten(parts_.number, at);
}

inline bool CoreModel::stream(Cycle now) {
  CopyEngine& load = units_->load;
  CopyEngine& store = units_->store;
  bool quiet = true;
  if (load.due() <= now) {
    advancing_ = &load;
    quiet = load.stream(now);
  }
  if (store.due() <= now) {
    advancing_ = &store;
    if (quiet) return store.stream(now);
    store.advance(now);
  }
  return quiet;
}

Cycle CoreModel::act(Cycle now) {
  try {
    if (now < others_due_) {
      if (stream(now)) return std::min({units_->load.due(), units_->store.due(), others_due_});
      advance_sequencer(now);
    }
    return rest_until(advance_units(now));
  } catch (Fault& fault) {
    if (fault.site == arch::Site::kNone) fault.site = advancing_->site();
    parts_.supervisor.on_fault(fault);
    return kNever;
  }
}

Cycle CoreModel::rest_until(Cycle next) {
  const bool halted = units_->sequencer.has_halted();
  if (!halted && next != kNever) return next;
  state_ = halted ? State::halted : State::stuck;
  parts_.supervisor.on_rest();
  return kNever;
}

inline void CoreModel::advance_sequencer(Cycle now) {
  Sequencer& sequencer = units_->sequencer;
  if (sequencer.due() == kNever ? sequencer.is_held() : sequencer.due() > now) return;
  advancing_ = &sequencer;
  sequencer.advance(now);
}

Cycle CoreModel::advance_units(Cycle now) {
  for (; !inbox_.empty() && inbox_.front().first <= now; inbox_.pop_front()) {
    parts_.semaphores.give(inbox_.front().second);
  }
  Units& units = *units_;
  for (;;) {
    if (const uint32_t raised = parts_.semaphores.collect_raised()) {
      for (Engine* engine : units.engines) engine->on_raised(raised, now);
    }
    for (Engine* engine : units.engines) {
      if (engine->due() > now) continue;
      advancing_ = engine;
      engine->advance(now);
    }
    if (units.fetcher.due() <= now) units.fetcher.advance(now);
    advance_sequencer(now);

    others_due_ = std::min(
        {units.fetcher.due(), units.sequencer.due(), units.matrix.due(), units.vector.due()});
    if (std::min({others_due_, units.load.due(), units.store.due()}) > now &&
        !parts_.semaphores.any_raised()) {
      break;
    }
  }
  if (!inbox_.empty()) others_due_ = std::min(others_due_, inbox_.front().first);
  return std::min({others_due_, units.load.due(), units.store.due()});
}

void CoreModel::read_local(int64_t address, std::span<std::byte> bytes) const {
  parts_.values.read_local(parts_.local, address, bytes);
}

void CoreModel::read_global(int64_t address, std::span<std::byte> bytes) const {
  parts_.values.read(address, bytes.data(), std::ssize(bytes));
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
