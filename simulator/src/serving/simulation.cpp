// The event queue: arrivals, and the ends of steps and of transfers.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <queue>
#include <stdexcept>
#include <utility>

#include "core/split_mix.hpp"
#include "serving/scheduler.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::serving {
namespace {

using simulator::split_mix;

constexpr int64_t kEventsPerPoll = 1 << 12;

void check_settings(const Load& load, const Server& server) {
  const auto require = [](bool holds, std::string_view rule) {
    if (!holds) throw Error(fmt::format("a server cannot be simulated unless {}", rule));
  };
  require(std::min({server.replicas, server.ranks, server.page_tokens, server.max_batch,
                    server.row_tokens, load.prefix_block_tokens}) > 0 &&
              std::min({server.pages, server.drafted_tokens, load.concurrency}) >= 0,
          "its sizes are positive");
  require(server.pages < INT32_MAX, "it has under 2^31 pages");
  require(server.chunk_tokens >= server.row_tokens, "a chunk has room for a row");
  require(server.prefill_replicas >= 0 && server.prefill_replicas < server.replicas,
          "some replica decodes");
  require(server.acceptance >= 0 && server.acceptance <= 1, "the acceptance is from 0 to 1");
  double last = 0;
  for (const Request& request : load.requests) {
    require(std::min(request.input_tokens, request.output_tokens) > 0, "each request has tokens");
    require(request.arrival >= std::exchange(last, request.arrival), "arrivals are in order");
  }
}

/// A page's key stands for all the prompt up to its end.
std::vector<PagedCache::Key> shared_keys(const Request& request, int64_t block, int64_t page) {
  const int64_t tokens = std::min(request.input_tokens, std::ssize(request.prefix) * block);
  std::vector<PagedCache::Key> keys;
  uint64_t chain = 0;
  for (int64_t end = page, blocks = 0; end <= tokens; end += page) {
    while (blocks * block < end) chain = split_mix(chain, request.prefix[blocks++]);
    keys.push_back(split_mix(~chain, end));
  }
  return keys;
}

class Simulation {
 public:
  Simulation(const Load& load, const Server& server, Engine& engine)
      : load_(load),
        server_(server),
        engine_(engine),
        policy_(make_policy(server.policy)),
        sequences_(load.requests.size()),
        steps_(server.replicas, Step{.ranks = std::vector<Step::Rank>(server.ranks)}),
        is_busy_(server.replicas) {
    for (int64_t i = 0; i < server.replicas * server.ranks; ++i)
      ranks_.emplace_back(server, outcome_);
    for (auto* times :
         {&outcome_.arrived, &outcome_.admitted, &outcome_.first_token, &outcome_.finished}) {
      times->assign(load.requests.size(), std::numeric_limits<double>::quiet_NaN());
    }
  }

  Outcome run(const Progress& progress) {
    const int64_t count = std::ssize(load_.requests);
    for (int64_t i = 0; i < std::clamp<int64_t>(load_.concurrency, 1, count + 1); ++i)
      expect_next();
    for (int64_t turn = 0; !events_.empty(); ++turn) {
      if (turn % kEventsPerPoll == 0 && progress && !progress("serve", ended_, count))
        throw Cancelled();
      // All that happens at one time is seen before any step is formed.
      for (now_ = events_.top().time; !events_.empty() && events_.top().time == now_;) {
        const Event event = events_.top();
        events_.pop();
        (this->*event.happen)(event.subject, event.rank);
      }
      for (const int64_t replica : woken_) begin_step(replica);
      woken_.clear();
    }
    if (ended_ != count) throw std::logic_error("internal error: the server left requests waiting");
    return std::move(outcome_);
  }

 private:
  struct Event {
    double time;
    int64_t order;
    void (Simulation::*happen)(int64_t, int64_t);
    int64_t subject;
    int64_t rank;
    bool operator<(const Event& other) const {
      return std::tie(time, order) > std::tie(other.time, other.order);
    }
  };

  void at(double time, void (Simulation::*happen)(int64_t, int64_t), int64_t subject,
          int64_t rank = 0) {
    events_.push({time, events_made_++, happen, subject, rank});
  }

  void expect_next() {
    if (next_ == std::ssize(load_.requests)) return;
    at(load_.concurrency > 0 ? now_ : load_.requests[next_].arrival, &Simulation::arrive, next_);
    ++next_;
  }

  void end_request() {
    ++ended_;
    if (load_.concurrency > 0) expect_next();
  }

  [[nodiscard]] bool can_ever_fit(const Request& request) const {
    const int64_t positions = request.input_tokens + request.output_tokens - 1;
    return positions + server_.drafted_tokens <= server_.pages * server_.page_tokens &&
           (server_.max_positions == 0 || positions <= server_.max_positions);
  }

  void arrive(int64_t id, int64_t /*rank*/) {
    const Request& request = load_.requests[id];
    outcome_.arrived[id] = now_;
    if (load_.concurrency == 0) expect_next();
    if (!can_ever_fit(request)) return end_request();
    sequences_[id] = std::make_unique<Sequence>(
        Sequence{id, policy_->priority(request), request.input_tokens, request.input_tokens});
    if (server_.reuses_prefixes)
      sequences_[id]->keys = shared_keys(request, load_.prefix_block_tokens, server_.page_tokens);
    const int64_t readers =
        server_.prefill_replicas > 0 ? server_.prefill_replicas : server_.replicas;
    route(*sequences_[id], 0, readers * server_.ranks);
  }

  /// Among the ranks with nearly the fewest requests, to the one that has the most of its prompt.
  void route(Sequence& sequence, int64_t first, int64_t end) {
    int64_t least = INT64_MAX;
    for (int64_t rank = first; rank < end; ++rank) least = std::min(least, ranks_[rank].load());
    std::tuple<int64_t, int64_t, int64_t> best{1, 0, 0};
    for (int64_t i = 0; i < end - first; ++i) {
      // Ties take turns.
      const Scheduler& rank = ranks_[first + (sequence.id + i) % (end - first)];
      if (rank.load() > least + least / 4 + 1) continue;
      best = std::min(best, {-rank.cached_pages(sequence), rank.load(), i});
    }
    const int64_t rank = first + (sequence.id + std::get<2>(best)) % (end - first);
    ranks_[rank].enqueue(sequence);
    woken_.push_back(rank / server_.ranks);
  }

  void begin_step(int64_t replica) {
    if (is_busy_[replica]) return;
    Step& step = steps_[replica];
    for (int64_t i = 0; i < server_.ranks; ++i) {
      const int64_t rank = replica * server_.ranks + i;
      for (Sequence* admitted : ranks_[rank].form(*policy_, step.ranks[i])) {
        double& first = outcome_.admitted[admitted->id];
        if (std::isnan(first) || admitted->source != nullptr) first = now_;
        if (admitted->source != nullptr) begin_transfer(*admitted, rank);
      }
    }
    set_shape(step);
    if (step.decodes + step.rows == 0) return;
    const auto [on_chip, prefill_share] = engine_.run(step);
    const double seconds = on_chip + server_.host_seconds;
    if (!(seconds > 0)) throw Error(fmt::format("a step cannot take {} s", seconds));
    outcome_.prefill_seconds += seconds * prefill_share;
    outcome_.decode_seconds += seconds * (1 - prefill_share);
    ++outcome_.steps;
    is_busy_[replica] = true;
    at(now_ + seconds, &Simulation::end_step, replica);
  }

  /// If no rank has two chunks, one row takes each, so that there is the least padding.
  void set_shape(Step& step) const {
    int64_t longest = 0;
    bool is_packed = false;
    step.decodes = step.rows = 0;
    for (const Step::Rank& rank : step.ranks) {
      int64_t rows = 0;
      for (const Span& chunk : rank.chunks) {
        rows += arch::ceil_div(chunk.tokens, server_.row_tokens);
        longest = std::max(longest, chunk.tokens);
      }
      is_packed |= rank.chunks.size() > 1;
      step.rows = std::max(step.rows, rows);
      step.decodes = std::max(step.decodes, std::ssize(rank.decodes));
    }
    step.row_tokens = server_.row_tokens;
    if (is_packed || step.rows == 0) return;
    step.rows = 1;
    step.row_tokens = arch::round_up(longest, std::min(Step::kGranule, server_.row_tokens));
  }

  void end_step(int64_t replica, int64_t /*rank*/) {
    for (int64_t i = 0; i < server_.ranks; ++i) {
      const int64_t rank = replica * server_.ranks + i;
      const Step::Rank& step = steps_[replica].ranks[i];
      outcome_.decoded_rows += std::ssize(step.decodes);
      for (const Span& row : step.decodes) {
        Sequence& sequence = *sequences_[row.request];
        sequence.computed += 1 + accepted_tokens();
        give_token(sequence, rank);
      }
      for (const Span& chunk : step.chunks) {
        Sequence& sequence = *sequences_[chunk.request];
        sequence.computed += chunk.tokens;
        outcome_.prefilled_tokens += chunk.tokens;
        ranks_[rank].publish(sequence, chunk.start);
        if (sequence.computed < sequence.known) continue;
        if (sequence.known == sequence.prompt) outcome_.first_token[sequence.id] = now_;
        give_token(sequence, rank);
      }
    }
    is_busy_[replica] = false;
    woken_.push_back(replica);
  }

  int64_t accepted_tokens() {
    int64_t count = 0;
    while (count < server_.drafted_tokens &&
           static_cast<double>(split_mix(0, draws_++) >> 11) * 0x1p-53 < server_.acceptance) {
      ++count;
    }
    return count;
  }

  /// The one after those that it has computed.
  void give_token(Sequence& sequence, int64_t rank) {
    sequence.known = sequence.computed + 1;
    const int64_t id = sequence.id;
    const int64_t readers = server_.prefill_replicas * server_.ranks;
    if (sequence.known - sequence.prompt >= load_.requests[id].output_tokens) {
      ranks_[rank].remove(sequence);
      ranks_[rank].release(sequence.pages);
      outcome_.finished[id] = now_;
      sequences_[id].reset();
      end_request();
    } else if (rank < readers) {
      ranks_[rank].remove(sequence);
      sequence.source = &ranks_[rank];
      sequence.source_pages = std::exchange(sequence.pages, {});
      route(sequence, readers, std::ssize(ranks_));
    }
  }

  /// A rank sends or receives one at a time, and needs no page that it has already.
  void begin_transfer(Sequence& sequence, int64_t rank) {
    const int64_t pages =
        std::ssize(sequence.source_pages) - sequence.computed / server_.page_tokens;
    double& sender = sequence.source->links_free_at;
    double& receiver = ranks_[rank].links_free_at;
    sender = receiver =
        std::max({now_, sender, receiver}) + (pages > 0 ? engine_.transfer(pages) : 0);
    outcome_.transferred_pages += pages;
    at(receiver, &Simulation::end_transfer, sequence.id, rank);
  }

  void end_transfer(int64_t id, int64_t rank) {
    Sequence& sequence = *sequences_[id];
    std::exchange(sequence.source, nullptr)->release(sequence.source_pages);
    ranks_[rank].publish(sequence, std::exchange(sequence.computed, sequence.known - 1));
    for (int64_t reader = 0; reader < server_.prefill_replicas; ++reader) woken_.push_back(reader);
    woken_.push_back(rank / server_.ranks);
  }

  const Load& load_;
  const Server& server_;
  Engine& engine_;
  std::unique_ptr<Policy> policy_;
  Outcome outcome_;
  std::vector<std::unique_ptr<Sequence>> sequences_;  // of the requests under way
  std::deque<Scheduler> ranks_;                       // the prefill replicas' first
  std::vector<Step> steps_;                           // each replica's latest
  std::vector<bool> is_busy_;
  std::vector<int64_t> woken_;
  std::priority_queue<Event> events_;
  double now_ = 0;
  int64_t next_ = 0;
  int64_t ended_ = 0;
  int64_t events_made_ = 0;
  uint64_t draws_ = 0;
};

}  // namespace

Outcome simulate(const Load& load, const Server& server, Engine& engine, const Progress& progress) {
  check_settings(load, server);
  return Simulation(load, server, engine).run(progress);
}

}  // namespace tilery::serving
