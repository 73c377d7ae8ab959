#include "values/value_queue.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "tilery/simulator/write_log.hpp"

namespace tilery::simulator {
namespace {

/// In nanoseconds. Long enough to be worth waking a thread for, and to have the host's caches to
/// itself for a while.
constexpr int64_t kBatchCost = 500'000;
constexpr size_t kBatchJobs = 512;

std::atomic<int> threads = 1;

}  // namespace

void set_threads(int count) { threads = count; }

ValueQueue::ValueQueue(const arch::ChipSpec& chip, const Options& options)
    : chip_(chip), write_log_(options.write_log), spaces_(2 * options.chips), worker_(chip) {
  for (int64_t place = 0; place < options.chips; ++place) {
    spaces_[2 * place].base = arch::chip_base(place) + arch::kDramBase;
    spaces_[2 * place + 1].base = arch::chip_base(place) + arch::kSharedSramBase;
  }
}

// A thread that lasts no longer than this call is safe from `fork` and from the end of the process.
void ValueQueue::run(const std::function<void()>& model) {
  may_use_worker_ = threads > 1;
  try {
    model();
    finish();
  } catch (...) {
    worker_.stop();
    forget_work();
    throw;
  }
  worker_.stop();
}

void ValueQueue::add(const arch::Matmul& op, LocalMemory memory, int64_t cost) {
  open_.jobs.emplace_back(Batch::Matmul{op, memory});
  added(cost);
}

arch::FaultCode ValueQueue::add(const arch::Vector& op, std::span<const arch::LaneStep> program,
                                LocalMemory memory, int64_t cost) {
  if (can_fault(op, program)) {
    finish();
    return execute_vector(chip_, op, program, memory);
  }
  open_.programs.insert(open_.programs.end(), program.begin(), program.end());
  open_.jobs.emplace_back(Batch::Vector{op, memory, program.size()});
  added(cost);
  return arch::FaultCode::none;
}

void ValueQueue::add(Transfer transfer, int64_t begin, int64_t end, int64_t cost) {
  if (write_log_ && transfer.kind != Transfer::Kind::load) {
    for (const auto& region : write_log_->regions(begin, end)) {
      transfer.for_each_run([&](int64_t first, int64_t last) { region->mark(first, last); });
    }
  }
  Space& space = space_of(begin);
  transfer.memory = &space.contents;
  transfer.global -= space.base;
  if (transfer.kind != Transfer::Kind::load) {
    if (!space.contents.is_claimed(begin - space.base, end - 1 - space.base)) {
      finish();  // only this thread may add pages, and only while it is alone
      return transfer.run();
    }
    space.changing = {std::min(space.changing.begin, begin), std::max(space.changing.end, end)};
  }
  open_.jobs.emplace_back(transfer);
  added(cost);
}

void ValueQueue::added(int64_t cost) {
  has_work_ = true;
  open_.cost += cost;
  if (open_.cost < kBatchCost && open_.jobs.size() < kBatchJobs) return;
  may_use_worker_ = may_use_worker_ && worker_.take(open_);
  if (!may_use_worker_) catch_up();
}

void ValueQueue::catch_up() {
  worker_.wait();
  open_.run(chip_);
  forget_work();
}

void ValueQueue::forget_work() {
  open_.clear();
  for (Space& space : spaces_) space.changing = {};
  has_work_ = false;
}

void ValueQueue::read(int64_t address, std::byte* data, size_t bytes) {
  const Space& space = space_of(address);
  const int64_t end = address + static_cast<int64_t>(bytes);
  if (address < space.changing.end && space.changing.begin < end) catch_up();
  if (const std::byte* const written = space.contents.find(address - space.base)) {
    std::memcpy(data, written, bytes);
  } else {
    std::memset(data, 0, bytes);
  }
}

void ValueQueue::write(int64_t address, const std::byte* data, size_t bytes) {
  finish();
  if (write_log_) {
    const int64_t end = address + static_cast<int64_t>(bytes);
    for (const auto& region : write_log_->regions(address, end)) region->mark(address, end);
  }
  Space& space = space_of(address);
  std::memcpy(space.contents.claim(address - space.base, bytes), data, bytes);
}

}  // namespace tilery::simulator
