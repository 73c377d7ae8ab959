// The request-level simulator, with engines whose times are known.
#include "tilery/simulator/serving.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "seeds.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::serving {
namespace {

class FixedEngine : public Engine {
 public:
  Time run(const Step& step) override { return {1, step.rows > 0 ? 1.0 : 0.0}; }
  double transfer(int64_t pages) override { return 0.25 * static_cast<double>(pages); }
};

Outcome serve(const Load& load, const Server& server) {
  FixedEngine engine;
  return simulate(load, server, engine);
}

TEST(Serving, OneRequestTakesAStepForEachChunkAndLaterToken) {
  Server server{.pages = 100, .chunk_tokens = 128, .host_seconds = 0.5};
  const Load load{{{3, 300, 5}}};
  const Outcome outcome = serve(load, server);
  EXPECT_EQ(outcome.first_token[0], 3 + 3 * 1.5);
  EXPECT_EQ(outcome.finished[0], 3 + 7 * 1.5);
  EXPECT_EQ(outcome.peak_pages, 5);
  server.lone_tokens = 512;
  EXPECT_EQ(serve(load, server).first_token[0], 3 + 1.5);
}

// Pollaczek and Khinchine: the mean wait is rho / (2 (1 - rho)) services.
TEST(Serving, ASingleQueueWaitsAsMD1Does) {
  for (const double rho : {0.3, 0.6, 0.8}) {
    constexpr double kService = 2;
    std::mt19937 random(1);
    Load load;
    for (double time = 0; load.requests.size() < 60000;) {
      time -= std::log((static_cast<double>(random()) + 1) / 0x1p32) * kService / rho;
      load.requests.push_back({time, 1, 2});
    }
    const Outcome outcome = serve(load, {.pages = 10, .max_batch = 1});
    double wait = 0;
    for (size_t i = 0; i < load.requests.size(); ++i)
      wait += outcome.finished[i] - outcome.arrived[i] - kService;
    const double expected = kService * rho / (2 * (1 - rho));
    EXPECT_NEAR(wait / static_cast<double>(load.requests.size()), expected, 0.05 * expected) << rho;
  }
}

TEST(Serving, PoliciesOrderPromptsAndTokensAsTheySay) {
  const Load load{{{0, 64, 4}, {0.5, 128, 1}, {0.5, 64, 1}}};
  const auto ends = [&](const char* policy) {
    return serve(load, {.policy = policy, .pages = 100, .chunk_tokens = 64}).finished;
  };
  EXPECT_EQ(ends("chunked"), (std::vector<double>{4, 3, 4}));
  EXPECT_EQ(ends("shortest-first"), (std::vector<double>{4, 4, 2}));
  EXPECT_EQ(ends("prefill-first"), (std::vector<double>{7, 3, 4}));
  EXPECT_THROW(ends("random"), Error);
}

TEST(Serving, APrefixIsReusedInWholePagesAndOnlyFromItsStart) {
  const Load load{
      {{0, 250, 1, {7, 8}}, {10, 250, 1, {7, 8}}, {20, 250, 1, {7, 9}}, {30, 250, 1, {6, 8}}},
      0,
      100};
  EXPECT_EQ(serve(load, {.pages = 100}).reused_tokens, 192 + 64);
  EXPECT_EQ(serve(load, {.pages = 100, .reuses_prefixes = false}).reused_tokens, 0);
}

TEST(Serving, TheCacheCrossesToTheReplicaThatDecodes) {
  const Outcome outcome =
      serve({{{0, 256, 3}, {0, 128, 1}}}, {.replicas = 2, .prefill_replicas = 1, .pages = 100});
  EXPECT_EQ(outcome.first_token, (std::vector<double>{1, 1}));
  EXPECT_EQ(outcome.finished, (std::vector<double>{1 + 4 * 0.25 + 2, 1}));
  EXPECT_EQ(outcome.transferred_pages, 4);
}

TEST(Serving, SpeculationGivesTheTokensThatItsAcceptanceImplies) {
  const Outcome outcome =
      serve({{{0, 1, 50001}}}, {.pages = 1000, .drafted_tokens = 3, .acceptance = 0.7});
  const double each = 1 + 0.7 + 0.7 * 0.7 + 0.7 * 0.7 * 0.7;
  EXPECT_NEAR(50000.0 / static_cast<double>(outcome.steps - 1), each, 0.01 * each);
}

TEST(Serving, UsersAskAgainWhenAnsweredOrRejected) {
  const Outcome outcome = serve({{{0, 1, 2}, {0, 999, 1}, {0, 1, 3}}, 1}, {.pages = 2});
  EXPECT_EQ(outcome.arrived, (std::vector<double>{0, 2, 2}));
  EXPECT_TRUE(std::isnan(outcome.finished[1]));
  EXPECT_EQ(outcome.finished[2], 5);
}

/// Keeps what each row of each page holds, and checks that a step finds its own tokens there.
class Auditor final : public FixedEngine {
 public:
  Auditor(const Load& load, const Server& server) : load_(load), server_(server) {}

  Time run(const Step& step) override {
    for (const Step::Rank& rank : step.ranks) {
      EXPECT_LE(std::ssize(rank.decodes) + std::ssize(rank.chunks), server_.max_batch);
      for (const auto* spans : {&rank.decodes, &rank.chunks}) {
        for (const Span& span : *spans) visit(span, rows_[&rank]);
      }
    }
    EXPECT_LE(step.rows * step.row_tokens, server_.chunk_tokens);
    return FixedEngine::run(step);
  }

 private:
  using Token = std::pair<std::vector<int64_t>, int64_t>;  // all that precedes it, and its place

  [[nodiscard]] Token token(int64_t id, int64_t position) const {
    const Request& request = load_.requests[id];
    const int64_t blocks = position / load_.prefix_block_tokens + 1;
    if (position >= request.input_tokens || blocks > std::ssize(request.prefix))
      return {{-1 - id}, position};
    return {{request.prefix.begin(), request.prefix.begin() + blocks}, position};
  }

  void visit(const Span& span, std::map<int64_t, Token>& rows) const {
    const int64_t size = server_.page_tokens;
    ASSERT_LE(span.start + span.tokens, std::ssize(span.pages) * size);
    for (const int32_t page : span.pages) ASSERT_TRUE(page >= 1 && page <= server_.pages);
    if (server_.prefill_replicas > 0) return;  // pages then arrive unseen
    for (int64_t position = 0; position < span.start + span.tokens; ++position) {
      Token& row = rows[span.pages[position / size] * size + position % size];
      if (position >= span.start) row = token(span.request, position);
      ASSERT_EQ(row, token(span.request, position));
    }
  }

  const Load& load_;
  const Server& server_;
  std::map<const Step::Rank*, std::map<int64_t, Token>> rows_;
};

TEST(Serving, RandomTracesAreAccountedForWithinTheCache) {
  int64_t preemptions = 0;
  int64_t reused = 0;
  int64_t rejected = 0;
  for (const uint32_t seed : test::many_seeds(60)) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    Server server{.policy = policy_names()[seed % policy_names().size()],
                  .replicas = up_to(3),
                  .ranks = up_to(2),
                  .pages = 3 + up_to(16),
                  .page_tokens = int64_t{1} << up_to(3),
                  .max_batch = up_to(8),
                  .chunk_tokens = 4 * up_to(6),
                  .row_tokens = 4,
                  .drafted_tokens = up_to(3) == 1 ? up_to(3) : 0,
                  .acceptance = 0.6,
                  .reuses_prefixes = up_to(5) > 1};
    server.prefill_replicas = up_to(2) == 1 ? up_to(server.replicas) - 1 : 0;
    Load load{{}, up_to(3) == 1 ? up_to(20) : 0, up_to(12)};
    for (double time = 0; load.requests.size() < 40;
         time += static_cast<double>(random() % 4) / 2) {
      Request& request = load.requests.emplace_back(Request{time, up_to(30), up_to(20)});
      for (int64_t i = up_to(4); i > 1; --i) request.prefix.push_back(up_to(2));
    }
    Auditor auditor(load, server);
    const Outcome outcome = simulate(load, server, auditor);
    EXPECT_LE(outcome.peak_pages, server.pages);
    for (size_t i = 0; i < load.requests.size(); ++i) {
      const Request& request = load.requests[i];
      const bool fits = request.input_tokens + request.output_tokens - 1 + server.drafted_tokens <=
                        server.pages * server.page_tokens;
      ASSERT_EQ(std::isnan(outcome.finished[i]), !fits);
      rejected += fits ? 0 : 1;
      if (!fits) continue;
      EXPECT_LT(outcome.arrived[i], outcome.first_token[i]);
      const int64_t steps = (request.output_tokens - 1) / (1 + server.drafted_tokens);
      EXPECT_GE(outcome.finished[i] - outcome.first_token[i], static_cast<double>(steps));
    }
    preemptions += outcome.preemptions;
    reused += outcome.reused_tokens;
  }
  EXPECT_GT(std::min({preemptions, reused, rejected}), 0);
}

}  // namespace
}  // namespace tilery::serving
