// One rank's queue, batch and cache.
#pragma once

#include <set>
#include <tuple>

#include "serving/paged_cache.hpp"
#include "serving/policy.hpp"

namespace tilery::serving {

class Scheduler;

/// A request, from its arrival until it finishes.
struct Sequence {
  int64_t id = 0;
  double priority = 0;
  int64_t prompt = 0;
  int64_t known = 0;     ///< tokens: the prompt, and those generated
  int64_t computed = 0;  ///< of them, that are in the cache
  std::vector<int32_t> pages{};
  std::vector<PagedCache::Key> keys{};  ///< of the first pages, which others may share
  /// The rank that read its prompt, for as long as that keeps the pages to be sent.
  Scheduler* source = nullptr;
  std::vector<int32_t> source_pages{};
  bool was_admitted = false;

  [[nodiscard]] bool decodes() const {
    return known > prompt && computed + 1 == known && source == nullptr;
  }
};

/// Sequences are borrowed, from `enqueue` until `remove`.
class Scheduler final : Batch {
 public:
  /// It adds to the outcome's counts.
  Scheduler(const Server& server, Outcome& outcome)
      : server_(server), outcome_(outcome), cache_(server.pages) {}

  [[nodiscard]] int64_t load() const { return std::ssize(waiting_) + std::ssize(running_); }
  /// How many of its first pages are here.
  [[nodiscard]] int64_t cached_pages(const Sequence& sequence) const;

  void enqueue(Sequence& sequence) { waiting_.emplace(sequence.priority, sequence.id, &sequence); }
  /// Replaces `step`. Returns those that it admitted. One with a source then waits for its pages.
  const std::vector<Sequence*>& form(const Policy& policy, Step::Rank& step);
  /// Lets others share the pages that it has filled since it had computed `before` tokens.
  void publish(const Sequence& sequence, int64_t before);
  /// From the batch. It keeps its pages.
  void remove(const Sequence& sequence) { std::erase(running_, &sequence); }
  void release(std::vector<int32_t>& pages);

  double links_free_at = 0;  ///< for the next transfer

 private:
  void add_decodes() override;
  bool add_chunks() override;

  [[nodiscard]] int64_t pages_for(int64_t tokens) const;
  [[nodiscard]] static PagedCache::Key key_of(const Sequence& sequence, int64_t page);
  bool admit(Sequence& sequence);
  void preempt(size_t place);
  void add_chunk(const Sequence& sequence, int64_t& rows);

  const Server& server_;
  Outcome& outcome_;
  PagedCache cache_;
  std::set<std::tuple<double, int64_t, Sequence*>> waiting_;
  std::vector<Sequence*> running_;  ///< in the order of their admission
  /// The request that last found no room, and the pages that were free then.
  std::pair<int64_t, int64_t> blocked_{-1, 0};
  Step::Rank* step_ = nullptr;
  std::vector<Sequence*> admitted_;
};

}  // namespace tilery::serving
