#include "values/value_queue.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "tilery/simulator/write_log.hpp"

namespace tilery::simulator {
namespace {

std::atomic<int> threads = 1;

}  // namespace

void set_threads(int count) { threads = count; }

ValueQueue::ValueQueue(const arch::ChipSpec& chip, const Options& options)
    : chip_(chip), write_log_(options.write_log), spaces_(2 * options.chips), scheduler_(chip) {
  for (int64_t place = 0; place < options.chips; ++place) {
    spaces_[2 * place].base = arch::chip_base(place) + arch::kDramBase;
    spaces_[2 * place + 1].base = arch::chip_base(place) + arch::kSharedSramBase;
  }
}

// A thread that lasts no longer than this call is safe from `fork` and from the end of the process.
void ValueQueue::run(const std::function<void()>& model) {
  scheduler_.begin(threads > 1);
  try {
    model();
    finish();
  } catch (...) {
    scheduler_.stop();
    throw;
  }
  scheduler_.stop();
}

int ValueQueue::number_of(const std::byte* scratchpad) {
  return numbers_.try_emplace(scratchpad, static_cast<int>(numbers_.size())).first->second;
}

void ValueQueue::prepare(LocalMemory memory, int64_t cost) {
  next_.core = next_.peer = number_of(memory.scratchpad);
  next_.cost = cost;
  next_.begin = next_.end = 0;
  next_.memory = memory;
  next_.program.clear();
}

void ValueQueue::add(const arch::Matmul& op, LocalMemory memory, int64_t cost) {
  prepare(memory, cost);
  next_.work = op;
  add_next();
}

arch::FaultCode ValueQueue::add(const arch::Vector& op, std::span<const arch::LaneStep> program,
                                LocalMemory memory, int64_t cost) {
  prepare(memory, cost);
  next_.program.assign(program.begin(), program.end());
  next_.work = op;
  return add_next();
}

void ValueQueue::add(Transfer transfer, int64_t begin, int64_t end, int64_t cost) {
  Space& space = space_of(begin);
  transfer.memory = &space.contents;
  transfer.global -= space.base;
  prepare({.scratchpad = transfer.scratchpad}, cost);
  next_.begin = begin;
  next_.end = end;
  next_.work = transfer;
  add_next();
}

void ValueQueue::add(const Transfer& transfer, int64_t cost) {
  prepare({.scratchpad = transfer.scratchpad}, cost);
  next_.peer = number_of(transfer.peer);
  next_.work = transfer;
  add_next();
}

arch::FaultCode ValueQueue::add_next() {
  if (recording_ != nullptr && recording_->is_whole()) recording_->append(next_);
  if (played_ == nullptr) return start(next_, false);
  static_cast<void>(std::get<Job>((*played_)[skipped_]));  // throws if the model is out of step
  if (skipped_++ < to_skip_) return arch::FaultCode::none;
  played_ = nullptr;
  return played_fault_;
}

arch::FaultCode ValueQueue::start(const Job& job, bool lasts) {
  const auto* vector = std::get_if<arch::Vector>(&job.work);
  if (vector != nullptr && can_fault(*vector, job.program)) {
    scheduler_.finish_core(job.core);
    return job.run(chip_);
  }
  const auto* transfer = std::get_if<Transfer>(&job.work);
  if (transfer != nullptr && transfer->peer == nullptr && transfer->kind != Transfer::Kind::load) {
    const int64_t base = space_of(job.begin).base;
    if (write_log_) {
      for (const auto& region : write_log_->regions(job.begin, job.end)) {
        transfer->for_each_run(
            [&](int64_t begin, int64_t end) { region->mark(base + begin, base + end); });
      }
    }
    if (!transfer->memory->is_claimed(job.begin - base, job.end - 1 - base)) {
      finish();  // only this thread may add pages, and only while it is alone
      return job.run(chip_);
    }
  }
  scheduler_.add(job, lasts);
  return arch::FaultCode::none;
}

void ValueQueue::read_local(LocalMemory memory, int64_t address, std::span<std::byte> data) {
  look({.local = memory.at(address), .core = number_of(memory.scratchpad)}, data);
}

void ValueQueue::read(int64_t address, std::byte* data, size_t bytes) {
  look({.address = address}, {data, bytes});
}

void ValueQueue::look(Tape::Look place, std::span<std::byte> data) {
  const auto* past = played_ != nullptr ? &std::get<Tape::Look>((*played_)[skipped_]) : nullptr;
  if (past != nullptr && skipped_++ < to_skip_) {
    std::copy_n(past->bytes.begin(), std::min(past->bytes.size(), data.size()), data.begin());
  } else {
    played_ = nullptr;
    look_now(place, data);
  }
  if (recording_ == nullptr || !recording_->is_whole()) return;
  place.bytes.assign(data.begin(), data.end());
  recording_->append(std::move(place));
}

void ValueQueue::look_now(const Tape::Look& place, std::span<std::byte> data) {
  const std::byte* bytes = place.local;
  if (bytes != nullptr) {
    scheduler_.finish_core(place.core);
  } else {
    scheduler_.finish_writes(place.address, place.address + std::ssize(data));
    const Space& space = space_of(place.address);
    bytes = space.contents.find(place.address - space.base);
  }
  if (bytes != nullptr) {
    std::memcpy(data.data(), bytes, data.size());
  } else {
    std::ranges::fill(data, std::byte{});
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

bool ValueQueue::play(const Tape::Event& event) {
  if (const auto* job = std::get_if<Job>(&event)) {
    played_fault_ = start(*job, true);
    return played_fault_ == arch::FaultCode::none;
  }
  const auto& past = std::get<Tape::Look>(event);
  seen_.resize(past.bytes.size());
  look_now(past, seen_);
  return seen_ == past.bytes;
}

void ValueQueue::skip(const Tape* tape, size_t count) {
  played_ = tape;
  skipped_ = 0;
  to_skip_ = count;
}

}  // namespace tilery::simulator
