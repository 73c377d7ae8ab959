#include "serving/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "core/split_mix.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::serving {

int64_t Scheduler::pages_for(int64_t tokens) const {
  return arch::ceil_div(tokens, server_.page_tokens);
}

// Past the shared ones, a key lets a request that was pre-empted find what is left of its own.
PagedCache::Key Scheduler::key_of(const Sequence& sequence, int64_t page) {
  if (page < std::ssize(sequence.keys)) return sequence.keys[page];
  return simulator::split_mix(simulator::split_mix(1, sequence.id), page);
}

// The last token is always computed, as that gives the next.
int64_t Scheduler::cached_pages(const Sequence& sequence) const {
  const int64_t most = (sequence.known - 1) / server_.page_tokens;
  int64_t count = 0;
  while (count < most && cache_.has(key_of(sequence, count))) ++count;
  return count;
}

const std::vector<Sequence*>& Scheduler::form(const Policy& policy, Step::Rank& step) {
  step.decodes.clear();
  step.chunks.clear();
  admitted_.clear();
  step_ = &step;
  policy.fill(*this);
  outcome_.peak_pages = std::max(outcome_.peak_pages, cache_.held());
  outcome_.peak_batch = std::max(outcome_.peak_batch, std::ssize(running_));
  return admitted_;
}

void Scheduler::publish(const Sequence& sequence, int64_t before) {
  const int64_t end = std::min(sequence.computed / server_.page_tokens, std::ssize(sequence.keys));
  for (int64_t page = before / server_.page_tokens; page < end; ++page) {
    cache_.publish(sequence.pages[page], sequence.keys[page]);
  }
}

void Scheduler::release(std::vector<int32_t>& pages) {
  cache_.release(pages);
  pages = std::vector<int32_t>();
  blocked_ = {-1, 0};
}

void Scheduler::preempt(size_t place) {
  Sequence& victim = *running_[place];
  const int64_t full = server_.reuses_prefixes ? victim.computed / server_.page_tokens : 0;
  for (int64_t page = 0; page < full; ++page) {
    cache_.publish(victim.pages[page], key_of(victim, page));
  }
  release(victim.pages);
  victim.computed = 0;
  remove(victim);
  std::erase(admitted_, &victim);
  enqueue(victim);
  ++outcome_.preemptions;
}

void Scheduler::add_decodes() {
  const int64_t tokens = 1 + server_.drafted_tokens;
  for (size_t place = 0; place < running_.size();) {
    Sequence& sequence = *running_[place];
    if (!sequence.decodes()) {
      ++place;
    } else if (sequence.computed + tokens <= std::ssize(sequence.pages) * server_.page_tokens) {
      step_->decodes.push_back({sequence.id, sequence.computed, tokens, sequence.pages});
      ++place;
    } else if (cache_.free() > 0) {
      sequence.pages.push_back(cache_.allocate());
    } else {
      // Pages that a transfer is filling cannot be taken. The last resort is this one itself.
      size_t victim = running_.size() - 1;
      while (running_[victim]->source != nullptr) --victim;
      preempt(victim);
    }
  }
}

// It takes pages for all that is known, so that a prompt is never left half read for want of them,
// and leaves a page for each of the others, so that it is not pre-empted at once.
bool Scheduler::admit(Sequence& sequence) {
  if (std::ssize(running_) >= server_.max_batch) return false;
  if (blocked_.first == sequence.id && cache_.free() <= blocked_.second) return false;
  const int64_t cached = cached_pages(sequence);
  for (int64_t page = 0; page < cached; ++page) {
    sequence.pages.push_back(cache_.share(key_of(sequence, page)));
  }
  const int64_t missing = pages_for(sequence.known) - cached;
  if (missing + std::ssize(running_) > cache_.free()) {
    release(sequence.pages);
    blocked_ = {sequence.id, cache_.free()};
    return false;
  }
  for (int64_t page = 0; page < missing; ++page) sequence.pages.push_back(cache_.allocate());
  sequence.computed = cached * server_.page_tokens;
  if (!std::exchange(sequence.was_admitted, true)) outcome_.reused_tokens += sequence.computed;
  running_.push_back(&sequence);
  admitted_.push_back(&sequence);
  return true;
}

void Scheduler::add_chunk(const Sequence& sequence, int64_t& rows) {
  const int64_t left = sequence.known - sequence.computed;
  const int64_t room = rows * server_.row_tokens;
  int64_t tokens = std::min(left, room);
  // A short last chunk would read all the weights for little, unless another prompt joins it.
  if (left > room && waiting_.empty() && step_->chunks.empty())
    tokens = arch::round_up(arch::ceil_div(left, arch::ceil_div(left, room)), server_.row_tokens);
  step_->chunks.push_back({sequence.id, sequence.computed, tokens, sequence.pages});
  rows -= arch::ceil_div(tokens, server_.row_tokens);
}

bool Scheduler::add_chunks() {
  int64_t rows =
      std::max(server_.chunk_tokens, load() == 1 ? server_.lone_tokens : 0) / server_.row_tokens;
  for (const Sequence* sequence : running_) {
    if (rows > 0 && !sequence->decodes() && sequence->source == nullptr) add_chunk(*sequence, rows);
  }
  while (rows > 0 && !waiting_.empty()) {
    Sequence& next = *std::get<Sequence*>(*waiting_.begin());
    if (!admit(next)) break;
    waiting_.erase(waiting_.begin());
    if (next.source == nullptr) add_chunk(next, rows);
  }
  return !step_->chunks.empty();
}

}  // namespace tilery::serving
