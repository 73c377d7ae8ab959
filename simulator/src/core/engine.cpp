#include "core/engine.hpp"

#include <algorithm>
#include <utility>

#include "check/hardware_checks.hpp"
#include "core/completion.hpp"
#include "kernel/gauge.hpp"
#include "shortcuts/steady_state.hpp"

namespace tilery::simulator {
namespace {

/// The checker's pipeline, which runs while an instruction is queued.
constexpr Cycle kCheckCycles = 6;

struct SemaphoreFields {
  arch::Sync operator()(const arch::Sync& op) const { return op; }
  arch::Sync operator()(const arch::Mark& /*op*/) const { return {}; }
  arch::Sync operator()(const auto& op) const { return {.wait = op.wait, .signal = op.signal}; }
};

/// Whether an instruction waits for its engine's earlier ones to finish. All without work do.
struct Drains {
  bool operator()(const arch::Copy& op) const { return op.indexed != 0 || !has_work(op); }
  bool operator()(const arch::Vector& op) const { return !has_work(op); }
  bool operator()(const arch::Matmul& op) const { return !has_work(op); }
  bool operator()(const auto& /*op*/) const { return true; }
};

bool is_control(const Task& task) {
  return std::holds_alternative<arch::Sync>(task.op) || std::holds_alternative<arch::Mark>(task.op);
}

}  // namespace

arch::Sync semaphore_fields(const Task& task) { return std::visit(SemaphoreFields{}, task.op); }

Engine::Engine(CoreParts& core, arch::Engine::Code which)
    : Unit(core, which), queue_(core.chip.core.queue_depth) {
  if (Tracer* tracer = listening_tracer(core.options)) log_ = std::make_unique<EngineLog>(*tracer);
}

void Engine::push(Cycle now) {
  Task& task = vacancy();
  task.checked = is_control(task) ? now : now + kCheckCycles;
  if (++queued_ > 1) return;
  due_ = std::min(due_, task.checked + 1);
  steady_until_ = std::min(steady_until_, task.checked + 1);
}

void Engine::advance(Cycle now) {
  if (behind_ <= now) catch_up(now);
  Cycle next = kNever;
  while (working_ || queued_ > 0) {
    const Cycle at = working_ ? ready_ : earliest_start(queue_[head_]);
    if (at > now) {
      next = at;
      break;
    }
    if (working_) {
      work(now);
      continue;
    }
    retire(now);
    if (!try_start(queue_[head_], now)) {
      if (has_counted_) continue;
      break;
    }
    if (is_full()) last_full_ = now;
    head_ = wrap(head_ + 1);
    --queued_;
  }
  retire(now);
  steady_until_ = running_.empty() ? kNever : running_.front().finish;
  if (!working_) steady_until_ = std::min(steady_until_, next);
  due_ = std::min({next, behind_, steady_until_});
}

inline Cycle Engine::earliest_start(const Task& task) const {
  const Cycle ready = std::max(ready_, task.checked + 1);
  const Cycle drained = unsettled_ > 0 ? kNever : last_finish_;
  return ready < drained && std::visit(Drains{}, task.op) ? drained : ready;
}

inline void Engine::note_new_code(int64_t word, Cycle now) {
  SteadyState& steady = core_.steady;
  if (kernel_ == steady.kernel() && word <= frontier_) return;
  kernel_ = steady.kernel();
  frontier_ = word;
  steady.on_new_code(now);
}

bool Engine::try_start(const Task& task, Cycle now) {
  move_to(task.word);
  note_new_code(task.word, now);
  arch::Sync sync = semaphore_fields(task);
  const bool names_link = sync.scope == arch::Scope::self;
  const bool may_leave = names_link ? (sync.wait | sync.signal) >> arch::kLinkSemaphores == 0
                                    : sync.scope <= arch::Scope::all;
  const int64_t neighbour =
      may_leave && core_.is_neighbour(sync.chip) ? std::exchange(sync.chip, 0) : 0;
  const auto [link, link_there] = names_link && neighbour != 0
                                      ? core_.links.link_names(core_.place_of(), neighbour)
                                      : std::pair{kNoLink, kNoLink};
  validate(core_.chip, sync);
  // To take more than 1 needs the exact counts, which are a cycle behind.
  const bool must_count = !std::exchange(has_counted_, false) && sync.take > 1 && sync.wait != 0;
  if (must_count && can_take(sync.wait, sync.take, link)) {
    has_counted_ = true;
    ready_ = now + 1;
  }
  if (must_count || !try_take(sync.wait, sync.take, link)) {
    if (unsettled_ == 0) stall_.cover(std::max(now, last_finish_), kNever);
    return false;
  }
  stall_.close(now);
  if (log_) log_->start(arch::Site::unpack(site()), now, stall_.until(now));
  if (task.after != acquired_) races_.acquire(acquired_ = task.after);
  races_.begin_instruction(site());
  current_ = {.scope = sync.scope,
              .receivers = arch::CoreSet::of(sync),
              .signal = {static_cast<uint32_t>(sync.signal), sync.give, site(),
                         sync.signal != 0 ? races_.release() : nullptr, neighbour}};
  if (link != kNoLink) {
    current_.scope = arch::Scope::one;
    current_.receivers.first = static_cast<int>(core_.number_on_chip());
    current_.signal.link = link_there;
  }

  if (is_control(task)) {
    if (const auto* mark = std::get_if<arch::Mark>(&task.op))
      core_.supervisor.on_mark(core_.place_of(), mark->slot);
    complete(now + 1, now + 1);
  } else {
    working_ = true;
    if (core_.options.observer && !core_.options.timing_only) observed_ = task;
    start(task, now);
  }
  return true;
}

void Engine::complete(Cycle next, Cycle finish) {
  if (observed_) {
    core_.options.observer(
        TaskCompletion(core_.chip, arch::Site::unpack(site()), *observed_, core_.probe));
    observed_.reset();
  }
  working_ = false;
  steady_until_ = 0;
  ready_ = next;
  current_.finish = kNever;
  running_.push_back(std::move(current_));
  ++unsettled_;
  if (finish != kNever) settle(finish);
}

void Engine::settle(Cycle finish) {
  steady_until_ = 0;
  running_[running_.size() - unsettled_--].finish = last_finish_ = std::max(finish, last_finish_);
}

inline void Engine::retire(Cycle now) {
  for (; !running_.empty() && running_.front().finish <= now; running_.pop_front()) {
    const Running& done = running_.front();
    if (log_) log_->finish(done.finish, busy_.until(done.finish));
    if (done.signal.mask == 0) continue;
    if (done.scope == arch::Scope::self) {
      core_.semaphores.give(done.signal);
    } else if (done.scope == arch::Scope::group) {
      for (int i = 0; i < done.receivers.size(); ++i)
        core_.listener.on_signal(done.receivers[i], done.signal);
    } else {
      const bool to_all = done.scope == arch::Scope::all;
      core_.listener.on_signal(to_all ? CoreListener::kAllCores : done.receivers.first,
                               done.signal);
    }
  }
}

}  // namespace tilery::simulator
