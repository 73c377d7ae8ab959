// The only file that touches SystemC's internals: its two global context pointers.
#include "kernel/kernel.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

// The SystemC library refers to this, though only its own unused `main` calls it. Weak, so that a
// program with a real one still links.
extern "C" [[gnu::weak, gnu::visibility("default")]] int sc_main(int /*argc*/, char* /*argv*/[]) {
  return 1;
}

namespace tilery::simulator {
namespace {

/// Serves threads in order of arrival. With a plain mutex one long run could shut out the others.
class FairLock {
 public:
  void lock() {
    std::unique_lock guard(mutex_);
    const uint64_t ticket = issued_++;
    turn_.wait(guard, [&] { return served_ == ticket; });
  }
  void unlock() {
    const std::lock_guard guard(mutex_);
    ++served_;
    turn_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable turn_;
  uint64_t issued_ = 0;
  uint64_t served_ = 0;
};

FairLock& systemc_lock() {
  static auto* const kLock = new FairLock;  // never destroyed: a chip may outlive static objects
  return *kLock;
}

/// SystemC frees a cancelled notification only on meeting it while looking for the next event.
void free_cancelled_events() { sc_core::sc_pending_activity_at_future_time(); }

}  // namespace

Kernel::Scope::Scope(Kernel& kernel) {
  systemc_lock().lock();
  outer_current_ = std::exchange(sc_core::sc_curr_simcontext, kernel.context_);
  outer_default_ = std::exchange(sc_core::sc_default_global_context, kernel.context_);
}

Kernel::Scope::~Scope() {
  sc_core::sc_curr_simcontext = outer_current_;
  sc_core::sc_default_global_context = outer_default_;
  systemc_lock().unlock();
}

Kernel::Kernel() {
  const Scope scope(*this);
  context_ = sc_core::sc_get_curr_simcontext();  // with none current, this makes one
  stamp_ = &context_->time_stamp();
}

Kernel::~Kernel() {
  const Scope scope(*this);
  free_cancelled_events();
  delete context_;
}

void Kernel::run() {
  pacer_.begin_slice();
  sc_core::sc_start();
  free_cancelled_events();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Kernel::pause() {
  horizon_ = -1;
  sc_core::sc_pause();
}

void Kernel::look_ahead() {
  horizon_ = cycle_of(stamp_->value() + sc_core::sc_time_to_pending_activity().value());
}

Process::Process(const sc_core::sc_module_name& name, Kernel& kernel, uint64_t tick)
    : sc_module(name), kernel_(kernel), tick_(tick) {
  SC_METHOD(on_wake);
  sensitive << wake_;
  dont_initialize();
}

void Process::wake_at(Cycle cycle) {
  const uint64_t tick =
      static_cast<uint64_t>(kernel_.origin_ + cycle) * Kernel::kTicksPerCycle + tick_;
  kernel_.horizon_ = std::min(kernel_.horizon_, cycle);
  wake_.notify(sc_core::sc_time::from_value(tick - kernel_.stamp_->value()));
}

void Process::on_wake() {
  constexpr int64_t kEventCost = 500;
  kernel_.now_ = kernel_.cycle_of(kernel_.stamp_->value());
  try {
    act(kernel_.now());
  } catch (...) {  // one that escaped would stop this kernel for good
    kernel_.failure_ = std::current_exception();
    kernel_.pause();
  }
  kernel_.spend(kEventCost);
}

}  // namespace tilery::simulator
