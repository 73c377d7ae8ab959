#include "monitor.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "check/rules.hpp"
#include "core/engine_log.hpp"
#include "core/peer_stores.hpp"
#include "core/semaphores.hpp"
#include "kernel/gauge.hpp"

namespace tilery::rtl {
namespace {

using arch::Engine;
using arch::Opcode;
using arch::Site;
using simulator::Fault;
using simulator::Footprint;
using simulator::RaceChecker;
using simulator::Task;

/// What a check that is the hardware's returns, or nothing if the hardware has missed a fault.
template <class Check>
auto if_passes(Check check) -> std::optional<decltype(check())> {
  try {
    return check();
  } catch (const Fault&) {
    return {};
  }
}

bool has_bit(uint32_t bits, int unit) { return (bits >> unit & 1) != 0; }

/// Gathers the words that pass a core's decoder into instructions.
class TraceDecoder {
 public:
  void add(const Trace& trace) {
    if (words_.empty() || std::ssize(words_) == arch::instruction_words(words_[0])) {
      start_ = trace.offset;
      words_.clear();
      values_.clear();
    }
    words_.push_back(trace.word);
    values_.push_back(trace.value);
  }

  /// The word at which the latest instruction starts.
  [[nodiscard]] int64_t start() const { return start_; }

  /// The latest instruction, whose operands are the constants that the core made of them. Nothing
  /// if a core should have refused it or not have finished it.
  [[nodiscard]] std::optional<arch::Instruction> instruction() const {
    std::optional<arch::Instruction> decoded = arch::decode(words_);
    if (!decoded) return {};
    const auto slots = arch::find_opcode(static_cast<int>(decoded->opcode))->slots;
    auto value = values_.begin();
    for (auto& [slot, operand] : decoded->settings) {
      operand = *++value;
      if (!slots[slot].holds(*value)) return {};
    }
    return decoded;
  }

 private:
  int64_t start_ = 0;
  std::vector<arch::Word> words_;
  std::vector<int64_t> values_;
};

/// Of an instruction that names no register. `Fields` must be those of its opcode.
template <template <class> class Fields>
Fields<int64_t> operands(const arch::Instruction& instruction) {
  Fields<int64_t> fields;
  arch::resolve(instruction, std::array<int64_t, arch::kScalarRegisters>{}, fields);
  return fields;
}

}  // namespace

class Monitor::State {
 public:
  State(const arch::ChipSpec& chip, const simulator::Options& options, int core,
        simulator::AddressSpace& global_accesses, LocalAccesses local_accesses, const Probe& probe)
      : chip_(chip),
        observer_(options.observer),
        core_(core),
        global_(global_accesses),
        local_accesses_(std::move(local_accesses)),
        local_(local_accesses_(core)),
        probe_(probe) {
    for (int unit = 0; unit < Site::kUnits; ++unit) {
      races_.emplace_back(options.detect_races, core, unit);
    }
    if (simulator::Tracer* tracer = simulator::listening_tracer(options)) {
      for (Queue& queue : queues_) queue.log.emplace(*tracer);
    }
  }

  // What is given in a cycle can be taken only in the next, so starts come before retirements.
  void follow(const Trace& trace) {
    if (landing_) report(Engine::load, *landing_);
    landing_.reset();
    if (trace.execute && !lost_) execute();
    for (int engine = 0; engine < arch::kEngines && !lost_; ++engine) {
      if (has_bit(trace.start, engine)) start(engine, trace);
    }
    if (has_bit(trace.start, Site::kSequencer) && !lost_) start_read();
    for (int engine = 0; engine < arch::kEngines && !lost_; ++engine) {
      if (has_bit(trace.retire, engine)) retire(engine, trace);
    }
    if (trace.decode) decoder_.add(trace);
  }

  [[nodiscard]] bool owes_report() const { return landing_.has_value(); }

  void count_stored(int64_t bytes) {
    if (!observer_ || lost_) return;
    stored_ += bytes;
    for (Running& store : queues_[Engine::store].running) {
      if (store.stored_through > stored_) break;
      report(Engine::store, store);
    }
  }

  [[nodiscard]] simulator::SharedHistory sent_history(int unit) const {
    return unit >= 0 && unit < arch::kEngines && !lost_ ? queues_[unit].sent : nullptr;
  }

  void give(const simulator::Signal& signal) {
    try {
      if (!lost_) semaphores_.give(signal);
    } catch (const Fault&) {
      lost_ = true;
    }
  }

 private:
  struct Running {
    Task task;
    bool is_remote = false;
    simulator::Signal signal;
    bool owes_report = false;
    int64_t stored_through = 0;  ///< a store's last byte is this one of the launch's
  };
  struct Queue {
    std::deque<Task> waiting;
    std::deque<Running> running;
    simulator::SharedHistory sent;
    std::optional<simulator::EngineLog> log;
  };

  void execute() {
    auto instruction = decoder_.instruction();
    lost_ = !instruction;
    if (lost_) return;
    const auto push = [&](int64_t engine, const auto& op) {
      queues_[engine].waiting.push_back({.op = op,
                                         .program = std::move(instruction->program),
                                         .word = decoder_.start(),
                                         .after = waited_for_});
    };
    switch (instruction->opcode) {
      case Opcode::sync: {
        const arch::Sync op = operands<arch::SyncFields>(*instruction);
        return push(op.engine, op);
      }
      case Opcode::mark: return push(Engine::load, operands<arch::MarkFields>(*instruction));
      case Opcode::load: return push(Engine::load, operands<arch::CopyFields>(*instruction));
      case Opcode::store: return push(Engine::store, operands<arch::CopyFields>(*instruction));
      case Opcode::matmul: return push(Engine::matrix, operands<arch::MatmulFields>(*instruction));
      case Opcode::vector: return push(Engine::vector, operands<arch::VectorFields>(*instruction));
      default: return;
    }
  }

  /// A core that starts without a semaphore is not ordered by it, which may then show as a race.
  void take(int64_t wait, int64_t amount, RaceChecker& taker) {
    const auto mask = static_cast<uint32_t>(wait);
    semaphores_.take(mask & ~semaphores_.lacking(mask, amount), amount, taker);
  }

  void start_read() {
    const auto instruction = decoder_.instruction();
    lost_ = !instruction || instruction->opcode != Opcode::read;
    if (lost_) return;
    const arch::Read op = operands<arch::ReadFields>(*instruction);
    RaceChecker& races = races_[Site::kSequencer];
    take(op.wait, 1, races);
    races.begin_instruction(Site{core_, Site::kSequencer, decoder_.start()}.pack());
    if (const auto bytes = if_passes([&] { return simulator::validate(chip_, op); })) {
      races.read(global_, *bytes);
    }
    waited_for_ = races.release();
  }

  void start(int engine, const Trace& trace) {
    Queue& queue = queues_[engine];
    lost_ = queue.waiting.empty();
    if (lost_) return;
    Running& running = queue.running.emplace_back(Running{std::move(queue.waiting.front())});
    queue.waiting.pop_front();

    const arch::Sync sync = simulator::semaphore_fields(running.task);
    const uint64_t site = Site{core_, engine, running.task.word}.pack();
    if (queue.log) queue.log->start(Site::unpack(site), trace.cycle, trace.stall[engine]);
    RaceChecker& races = races_[engine];
    take(sync.wait, sync.take, races);
    races.acquire(running.task.after);
    races.begin_instruction(site);
    running.is_remote = sync.scope != arch::Scope::self;
    running.signal = {static_cast<uint32_t>(sync.signal), sync.give, site,
                      sync.signal != 0 ? races.release() : nullptr};
    try {
      running.owes_report =
          std::visit([&](const auto& op) { return check(engine, op); }, running.task.op);
    } catch (Fault& fault) {
      fault.site = site;
      throw;
    }
    running.stored_through = to_store_;
  }

  // Each applies the rules and looks for races. True if there will be a completion to report.

  static bool check(int /*engine*/, const arch::Sync& /*op*/) { return false; }
  static bool check(int /*engine*/, const arch::Mark& /*op*/) { return false; }

  bool check(int engine, const arch::Copy& op) {
    const bool is_store = engine == Engine::store;
    auto shape = if_passes([&] { return simulator::locate(chip_, op, is_store); });
    if (!shape) return false;
    RaceChecker& races = races_[engine];
    check_rules(op, *shape, is_store, races, local_);
    if (shape->to_peers) {
      simulator::for_each_peer(arch::CoreSet::of(op), core_, [&](int peer) {
        races.write_to_peer(local_accesses_(peer), simulator::in_receiver(*shape));
      });
    } else {
      for_each_slab(chip_, op, *shape, probe_,
                    [&](const Footprint& slab) { races.touch(global_, slab, is_store); });
    }
    if (is_store) {
      int64_t bytes = arch::element_bytes(op.type);
      for (int d = 0; d < arch::kDims; ++d) bytes *= shape->last[d] - shape->first[d];
      to_store_ += bytes;
    }
    return true;
  }

  template <class Op>
  bool check(int engine, const Op& op) {
    auto shape = if_passes([&] { return simulator::locate(chip_, op); });
    if (!shape) return false;
    check_rules(op, *shape, races_[engine], local_);
    return true;
  }

  void retire(int engine, const Trace& trace) {
    Queue& queue = queues_[engine];
    lost_ = queue.running.empty();
    if (lost_) return;
    Running& oldest = queue.running.front();
    if (engine != Engine::load) report(engine, oldest);
    if (queue.log) queue.log->finish(trace.cycle + 1, trace.busy[engine]);
    if (engine == Engine::store) stored_ = std::max(stored_, oldest.stored_through);
    if (oldest.is_remote) {
      queue.sent = oldest.signal.history;
    } else {
      give(oldest.signal);
    }
    if (engine == Engine::load && observer_) landing_ = std::move(oldest);
    queue.running.pop_front();
  }

  void report(int engine, Running& running) {
    if (!std::exchange(running.owes_report, false) || !observer_) return;
    const Task& task = running.task;
    observer_(simulator::TaskCompletion(chip_, {core_, engine, task.word}, task, probe_));
  }

  const arch::ChipSpec& chip_;
  simulator::Observer observer_;
  int core_;
  simulator::AddressSpace& global_;
  LocalAccesses local_accesses_;
  simulator::AddressSpace& local_;
  const Probe& probe_;

  bool lost_ = false;
  TraceDecoder decoder_;
  std::array<Queue, arch::kEngines> queues_;
  std::optional<Running> landing_;  ///< a load's last word reaches the scratchpad after it retires
  simulator::Semaphores semaphores_;
  std::vector<RaceChecker> races_;
  simulator::SharedHistory waited_for_;  ///< by the sequencer's `read`s
  int64_t to_store_ = 0;                 ///< bytes, by the stores that have started
  int64_t stored_ = 0;
};

Monitor::Monitor(const arch::ChipSpec& chip, const simulator::Options& options, int core,
                 simulator::AddressSpace& global_accesses, LocalAccesses local_accesses,
                 const Probe& probe)
    : state_(std::make_unique<State>(chip, options, core, global_accesses,
                                     std::move(local_accesses), probe)) {}

Monitor::~Monitor() = default;

void Monitor::follow(const Trace& trace) {
  state_->follow(trace);
  owes_report_ = state_->owes_report();
}

void Monitor::count_stored(int64_t bytes) { state_->count_stored(bytes); }
void Monitor::receive(const simulator::Signal& signal) { state_->give(signal); }

simulator::SharedHistory Monitor::sent_history(int unit) const {
  return state_->sent_history(unit);
}

}  // namespace tilery::rtl
