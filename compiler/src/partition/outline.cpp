#include "partition/outline.hpp"

#include <list>
#include <mutex>

#include "expand/sparse_rows.hpp"
#include "partition/shard.hpp"
#include "roll/sequence.hpp"
#include "tilery/compiler/digest.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::compiler {
namespace {

// Of the graphs whose facts are kept. A small one counts for more, to keep the list short.
constexpr size_t kMaxKeptNodes = 400'000;
constexpr size_t kMinCountedNodes = 4'000;

/// Nobody waits for another to make it: at worst two do.
template <class Fact>
class Lazy {
 public:
  const Fact& get(const auto& make) {
    std::unique_lock lock(mutex_);
    if (fact_) return *fact_;
    lock.unlock();
    auto made = std::make_unique<const Fact>(make());
    lock.lock();
    if (!fact_) fact_ = std::move(made);
    return *fact_;
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<const Fact> fact_;
};

}  // namespace

struct Outline::Facts {
  std::string digest;
  size_t nodes = 0;
  Lazy<std::optional<Graph>> rewritten;
  Lazy<Executable> interface;
  Lazy<std::string> id;
  Lazy<std::optional<Shortened>> shortened;
  Lazy<Both> prepared;
};

Outline::Outline(const Graph& given) : given_(given) {
  static std::mutex mutex;
  // The latest first. Never destroyed, as another thread may be compiling as the process exits.
  static auto& kept = *new std::list<std::shared_ptr<Facts>>;
  std::string digest = digest_of(given);
  const std::lock_guard lock(mutex);
  const auto known = std::ranges::find(kept, digest, &Facts::digest);
  if (known != kept.end()) {
    facts_ = *known;
    kept.splice(kept.begin(), kept, known);
    return;
  }
  facts_ = kept.emplace_front(std::make_shared<Facts>());
  facts_->digest = std::move(digest);
  facts_->nodes = std::max(given.nodes().size(), kMinCountedNodes);
  size_t nodes = 0;
  kept.remove_if([&](const auto& each) { return (nodes += each->nodes) > kMaxKeptNodes; });
}

const Graph& Outline::whole() const {
  const std::optional<Graph>& rewritten =
      facts_->rewritten.get([&] { return skip_zero_rows(given_); });
  return rewritten ? *rewritten : given_;
}

const Executable& Outline::interface() const {
  return facts_->interface.get([&] { return Executable::interface_of(whole()); });
}

const std::string& Outline::id() const {
  return facts_->id.get([&] { return graph_id(given_); });
}

const std::optional<Shortened>& Outline::shortened() const {
  return facts_->shortened.get([&] { return shorten_layers(whole(), {}); });
}

const Outline::Both& Outline::both_prepared() const {
  return facts_->prepared.get([&] {
    const Staged staged{with_place(whole())};
    const Sequence sequence(staged.graph);
    const auto with = [&](int64_t layers) {
      return std::make_shared<const Prepared>(staged,
                                              shorten_layers(staged.graph, sequence, {}, layers));
    };
    return Both{with(INT64_MAX), with(kEstimatedLayers)};
  });
}

}  // namespace tilery::compiler
