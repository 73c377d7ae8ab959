#include "tilery/threads.hpp"

#include <fmt/core.h>

#include <atomic>

#include "tilery/arch/error.hpp"
#include "tilery/compiler/threads.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery {
namespace {

constinit std::atomic<int> thread_count = 1;

}  // namespace

void set_host_threads(int count) {
  if (count < 1) throw Error(fmt::format("a launch needs at least 1 host thread, not {}", count));
  thread_count = count;
  compiler::set_threads(count);
  simulator::set_threads(count);
}

int host_threads() { return thread_count; }

}  // namespace tilery
