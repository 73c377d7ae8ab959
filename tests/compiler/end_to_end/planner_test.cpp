// Which plan the planner chooses, and how a plan is spelled.
#include <fmt/core.h>

#include "decoder_graph.hpp"
#include "fails_with.hpp"
#include "harness.hpp"

namespace tilery::test {
namespace {

Chip switched_server(const Chip::Settings& changes = {}) {
  return Chip::load("server").replace({{"links.topology", "switch"}}).replace(changes);
}

Plan plan_for(const Graph& graph, const Chip& chip, int64_t chips) {
  return compile_for(graph, chip, {chips, ""}).plan;
}

TEST(Planner, WeightsThatTakeLongToReadAreDividedAndALargeBatchIsToo) {
  EXPECT_EQ(plan_for(two_layers(4, 8192, 32768, DType::bf16), switched_server(), 4).to_text(),
            "tp=4");
  EXPECT_EQ(plan_for(two_layers(65536, 256, 512, DType::bf16), switched_server(), 4).to_text(),
            "dp=4");
}

TEST(Planner, ChipsThatWouldOnlySlowAModelAreIdle) {
  const Graph small = two_layers(1, 256, 256, DType::bf16);
  EXPECT_EQ(plan_for(small, switched_server(), 8).to_text(), "tp=1,idle=7");
  const Report report = estimate(small, switched_server(), {8, ""});
  EXPECT_LE(report.end_to_end_seconds(),
            1.02 * estimate(small, switched_server()).end_to_end_seconds());
  EXPECT_EQ(report.num_chips, 8);
}

TEST(Planner, OverSlowLinksAModelThatDoesNotFitIsAPipeline) {
  const Graph graph =
      decoder_graph({.layers = 8, .batch = 1, .width = 2048, .hidden = 8192, .dtype = DType::bf16});
  const Chip chip = switched_server({{"links.latency", "1 ms"}, {"dram.capacity", "400 MiB"}});
  EXPECT_EQ(plan_for(graph, chip, 2).to_text(), "pp=2");
}

TEST(Planner, ALongContextOfOneKeyHeadIsDividedByPosition) {
  const Graph graph = decoder_graph({.layers = 1,
                                     .batch = 1,
                                     .context = 1 << 20,
                                     .key_heads = 1,
                                     .head = 128,
                                     .dtype = DType::bf16});
  EXPECT_EQ(plan_for(graph, switched_server(), 4).to_text(), "cp=4");
}

TEST(Planner, AnotherChipNeverMakesAModelSlower) {
  for (const int64_t experts : {0, 8}) {
    const Graph graph = decoder_graph({.layers = 1,
                                       .batch = 6,
                                       .context = 256,
                                       .width = 256,
                                       .key_heads = 4,
                                       .hidden = 1024 / (1 + experts / 4) * 3,
                                       .experts = experts,
                                       .dtype = DType::bf16});
    const Chip chip =
        Chip::load("edge").replace({{"links.count", "2"}, {"shared_sram.size", "1 MiB"}});
    std::vector<double> seconds;
    for (int64_t chips = 1; chips <= 7; ++chips) {
      seconds.push_back(estimate(graph, chip, {chips, ""}).end_to_end_seconds());
      EXPECT_LE(seconds.back(), 1.02 * std::ranges::min(seconds)) << chips << " chips";
    }
    EXPECT_LT(seconds.back(), seconds.front() / 2) << experts << " experts";
  }
}

TEST(Plan, IsReadAsPeopleTypeIt) {
  const Plan plan{.tp = 4, .dp = 8, .ep = 32};
  for (const char* text : {"tp=4,dp=8,ep=32,pp=1", " TP = 4, DP=8 ; ep:32,", "tp=4 ep=32"}) {
    EXPECT_EQ(Plan::parse(text, 32), plan) << text;
  }
  EXPECT_EQ(Plan::parse("ep=8", 8), (Plan{.dp = 8, .ep = 8}));
  EXPECT_EQ(Plan::parse("tp=2,ep=4", 8), (Plan{.tp = 2, .dp = 4, .ep = 4}));
  const Plan full{.tp = 4, .ep = 2, .pp = 2, .cp = 3, .idle = 1, .kv_copies = 2, .microbatches = 4};
  EXPECT_EQ(Plan::parse(full.to_text(), 25), full);
}

TEST(Plan, ThatDoesNotMultiplyOutIsRefusedByName) {
  EXPECT_FAILS(Plan::parse("tp=4,dp=3", 8), "tp=4,dp=3", "= 12", "num_chips is 8");
  EXPECT_FAILS(Plan::parse("tp=4", 8), "= 4", "num_chips is 8");
  EXPECT_FAILS(Plan::parse("tp=8,ep=3", 8), "ep=3 does not divide");
  EXPECT_FAILS(Plan::parse("tp=8,kv_copies=3", 8), "kv_copies=3 does not divide");
  EXPECT_FAILS(Plan::parse("tp=8,microbatches=2", 8), "pp of 2");
  EXPECT_FAILS(Plan::parse("zp=8", 8), "'zp' is not one of tp, dp");
  EXPECT_FAILS(Plan::parse("tp=2,tp=4", 8), "tp is set twice");
  for (const char* number : {"0", "-2", "2.5", "", "1e99", "999"}) {
    EXPECT_FAILS(Plan::parse(fmt::format("tp={}", number), 8), "tp is a whole number");
  }
  EXPECT_FAILS(Plan::parse("8", 8), "expected KEY=N");
}

}  // namespace
}  // namespace tilery::test
