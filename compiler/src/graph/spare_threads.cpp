#include "graph/spare_threads.hpp"

#include <algorithm>
#include <system_error>

#include "tilery/compiler/threads.hpp"

namespace tilery::compiler {
namespace {

constinit std::atomic<size_t> spare_count = 0;

}  // namespace

void set_threads(int count) { spare_count = std::max(count, 1) - 1; }

size_t SpareThreads::count() { return spare_count; }

SpareThreads::SpareThreads(std::vector<Task> tasks) : tasks_(std::move(tasks)) {
  try {
    // The maker has one task's worth to do itself.
    while (threads_.size() < count() && threads_.size() + 1 < tasks_.size())
      threads_.emplace_back([this] { work(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
  }
}

void SpareThreads::work() {
  try {
    for (size_t task = next_++; task < tasks_.size(); task = next_++) tasks_[task]();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the maker meets it again
  }
}

}  // namespace tilery::compiler
