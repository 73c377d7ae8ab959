// Interpolation is exact for a cost that has the form which it assumes.
#include "tilery/simulator/step_times.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

namespace tilery::serving {
namespace {

constexpr int64_t kRowTokens = 16;

double linear_cost(double decodes, double context, double longest, double tokens, double start,
                   bool is_packed) {
  return 5 + decodes * (0.1 + 0.01 * context) +
         0.002 * std::max(decodes - 1, 0.0) * (longest - context) +
         tokens * (0.2 + 0.001 * start + (is_packed ? 0.03 : 0)) + (decodes * tokens > 0 ? 1 : 0);
}

double cost_of(const Sample& sample) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  return linear_cost(real(sample.decodes), real(sample.context),
                     real(std::max(sample.longest, sample.context)), real(sample.tokens),
                     real(sample.start), sample.is_packed);
}

double cost_of(const Witness& step) {
  const auto mean = [](const std::vector<int64_t>& all) {
    return std::accumulate(all.begin(), all.end(), 0.0) /
           static_cast<double>(std::max<size_t>(all.size(), 1));
  };
  const int64_t longest = step.contexts.empty() ? 0 : std::ranges::max(step.contexts);
  return linear_cost(static_cast<double>(step.contexts.size()), mean(step.contexts),
                     static_cast<double>(longest),
                     static_cast<double>(std::ssize(step.starts) * step.row_tokens),
                     mean(step.starts), step.starts.size() > 1);
}

TEST(StepTimes, ALinearCostIsMetExactlyAndTheWeightsAddUpToTheTime) {
  Load load;
  for (int64_t i = 0; i < 200; ++i)
    load.requests.push_back({static_cast<double>(20 * i), 1 + i * 37 % 300, 1 + i * 11 % 20});
  const Knots knots{{1, 4, 16}, {32, 128, 400}, {16, 64, 128}, {0, 400},
                    {1, 32},    {1, 16},        {16, 128},     {32, 128}};
  size_t asked = 0;
  StepTimes times(knots, [&](const Sample& sample) { return ++asked, cost_of(sample); });
  const Outcome outcome = simulate(
      load, {.pages = 1000, .max_batch = 16, .chunk_tokens = 128, .row_tokens = kRowTokens}, times);

  const std::vector<Witness> witnesses = times.witnesses(32);
  ASSERT_EQ(witnesses.size(), 32);
  for (const Witness& step : witnesses) EXPECT_NEAR(step.seconds, cost_of(step), 1e-9);
  EXPECT_TRUE(std::ranges::any_of(witnesses, [](const Witness& step) {
    return step.contexts.size() > 1 && step.starts.size() > 1;
  }));
  double total = 0;
  for (const auto& [sample, weight] : times.weights()) total += weight * cost_of(sample);
  EXPECT_NEAR(total, outcome.prefill_seconds + outcome.decode_seconds, 1e-6);
  EXPECT_EQ(asked, times.weights().size());
}

}  // namespace
}  // namespace tilery::serving
