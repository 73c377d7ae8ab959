#include "tilery/threads.hpp"

#include <fmt/core.h>

#include <atomic>

#include "tilery/arch/error.hpp"
#include "tilery/simulator/simulator.hpp"

namespace tilery {
namespace {

std::atomic<int>& setting() {
  static std::atomic<int> count = 1;
  return count;
}

}  // namespace

void set_host_threads(int count) {
  if (count < 1) throw Error(fmt::format("a launch needs at least 1 host thread, not {}", count));
  setting() = count;
  simulator::set_threads(count);
}

int host_threads() { return setting(); }

}  // namespace tilery
