// The search skips work by floors on cycles, by remembering and by threads. None may change what it
// finds.
#include <gtest/gtest.h>

#include <filesystem>
#include <set>
#include <thread>

#include "choice/variants.hpp"
#include "compiler/end_to_end/dice.hpp"
#include "compiler/end_to_end/random_chip.hpp"
#include "compiler/end_to_end/random_graph.hpp"
#include "expand/expand.hpp"
#include "fuse/loops.hpp"
#include "lower/memory_plan.hpp"
#include "schedule/search.hpp"
#include "tilery/compiler/digest.hpp"
#include "tilery/compiler/threads.hpp"
#include "tilery/compiler/tuning.hpp"

namespace tilery::compiler {
namespace {

using test::Dice;

/// A padded convolution with a bias and a residual, and a batch of products. Most sizes are odd.
Graph random_products(uint32_t seed) {
  Dice dice(seed);
  const DType dtype = dice.among({DType::bf16, DType::bf16, DType::fp32});
  const int64_t side = dice.between(3, 30);
  const int64_t taps = dice.among({1, 3});
  const int64_t channels = dice.among({3, 16, 50, 128});
  const int64_t filters = dice.among({4, 32, 70, 256});
  Graph graph;
  const Value windows = graph.view(
      graph.input("image", {dtype, {side, side, channels}}), {side, side, taps, taps, channels},
      {{-taps / 2, {1, 0, 1, 0, 0}}, {-taps / 2, {0, 1, 0, 1, 0}}, {0, {0, 0, 0, 0, 1}}});
  const Shape shape = {side, side, filters};
  Value sums = graph.contract("hwrsc,rscf->hwf", windows,
                              graph.weight("filters", {dtype, {taps, taps, channels, filters}}));
  sums = graph.map(MapOp::add,
                   {sums, graph.broadcast(graph.weight("bias", {DType::fp32, {filters}}), shape)});
  graph.output("features", graph.map(MapOp::add, {graph.cast(sums, dtype),
                                                  graph.input("residual", {dtype, shape})}));
  const int64_t batch = dice.among({1, 1, 5});
  const int64_t depth = dice.between(2, 700);
  graph.output("products",
               graph.contract("bmk,bkn->bmn",
                              graph.input("x", {dtype, {batch, dice.between(1, 700), depth}}),
                              graph.input("y", {dtype, {batch, depth, dice.between(2, 700)}})));
  return graph;
}

Chip chip_for(uint32_t seed) {
  return seed % 8 == 7 ? Chip::load(seed % 16 == 7 ? "mesh" : "server") : test::random_chip(seed);
}

void for_each_builder(const Graph& graph, const arch::ChipSpec& chip, const auto& visit) {
  const Expansion expansion = expand(graph, chip);
  Schedule schedule = fuse_with_loops(expansion.graph, chip, expansion.stored);
  place_intermediates(schedule, chip);
  for (const Kernel& kernel : schedule.kernels) {
    for (const Variant& variant : variants_of(kernel, schedule.buffers, chip)) {
      for (const Kernel& part : variant.kernels)
        visit(*make_builder(part, schedule.buffers, chip, true));
    }
  }
}

TEST(Search, NoFloorRulesOutATilingsBestMapping) {
  int compared = 0;
  for (uint32_t seed = 0; seed < 96; ++seed) {
    const Chip chip = chip_for(seed);
    Dice dice(seed);
    const Graph graph = seed % 3 == 2 ? test::random_graph(seed) : random_products(seed);
    for_each_builder(graph, chip.spec(), [&](const Builder& builder) {
      for (const Space& space : builder.spaces()) {
        for (int draw = 0; draw < 30; ++draw) {
          Tiling tiling{.lane_axis = space.lane_axis};
          for (const Shape& sizes : space.choices)
            tiling.sizes.push_back(sizes[dice.between(0, std::ssize(sizes) - 1)]);
          TilingTrial whole{tiling};
          const bool strict = draw % 10 == 0;
          whole.price(kNever, builder, chip.spec(), strict);
          if (!whole.mapping) continue;
          // As a climb meets it: too slow twice, and then just fast enough.
          TilingTrial pruned{tiling};
          for (const double share : {0.5, 0.99, 1.0}) {
            pruned.price(share * whole.floor, builder, chip.spec(), strict);
            ASSERT_LE(pruned.floor, whole.floor * (1 + 1e-12)) << "seed " << seed;
          }
          ASSERT_TRUE(pruned.mapping) << "seed " << seed << ": " << builder.to_text(*whole.mapping);
          ASSERT_EQ(*pruned.mapping, *whole.mapping) << "seed " << seed;
          ++compared;
        }
      }
    });
  }
  EXPECT_GT(compared, 5000);
}

TEST(Search, TheCloseRunnersUpAreTheFirstOfAll) {
  size_t close_ones = 0;
  for (uint32_t seed = 0; seed < 12; ++seed) {
    const Chip chip = chip_for(seed);
    for_each_builder(random_products(seed), chip.spec(), [&](const Builder& builder) {
      const Findings findings(builder, chip.spec());
      std::vector<Mapping> all = findings.leaders(builder, chip.spec(), SIZE_MAX, kNever);
      if (all.empty()) return;
      EXPECT_EQ(findings.best(), all.front());
      EXPECT_TRUE(std::ranges::is_sorted(all, {}, &Mapping::estimate));
      const double limit = 1.1 * all.front().estimate;
      std::erase_if(all, [&](const Mapping& each) { return each.estimate > limit; });
      all.resize(std::min<size_t>(all.size(), 10));
      EXPECT_EQ(findings.leaders(builder, chip.spec(), 10, 1.1), all) << "seed " << seed;
      close_ones += all.size() - 1;
    });
  }
  EXPECT_GT(close_ones, 100);
}

/// A chip with the same executables, of which the process remembers no search.
Chip unseen(const Chip& chip) {
  static int count = 0;
  return chip.replace({{"dram.write_to_read_time", std::to_string(10'000 + ++count) + " ps"}});
}

std::string compiled(const Graph& graph, const Chip& chip) {
  const Compilation compilation = compile(graph, chip, Tuning{});
  return compilation.executable.serialize() + compilation.mappings;
}

TEST(Search, NeitherThreadsNorEarlierCompilationsChangeAnExecutable) {
  const Chip chip = Chip::load("edge");
  for (uint32_t seed = 0; seed < 24; ++seed) {
    const Graph graph = seed % 4 == 0   ? random_products(seed)
                        : seed % 4 == 1 ? test::random_layers(seed)
                                        : test::random_graph(seed);
    const std::string alone = compiled(graph, unseen(chip));
    EXPECT_EQ(compiled(graph, chip), alone) << "after other graphs, seed " << seed;
    EXPECT_EQ(compiled(graph, chip), alone) << "after itself, seed " << seed;
    set_threads(3);
    EXPECT_EQ(compiled(graph, unseen(chip)), alone) << "on three threads, seed " << seed;
    set_threads(1);
  }
}

TEST(Search, EachChipHasItsOwnSearches) {
  const Chip chip = Chip::load("edge");
  const Graph graph = random_products(1);
  compiled(graph, chip);
  for (const auto& setting : Chip::Settings{{"dram.channels", "1"},
                                            {"core.scratchpad.size", "64 KiB"},
                                            {"core.matrix.columns", "8"},
                                            {"dram.capacity", "1 GiB"},
                                            {"shared_sram.reserved", "1 MiB"},
                                            {"host_link.bandwidth", "1 MB/s"}}) {
    const Chip other = chip.replace({setting});
    EXPECT_EQ(compiled(graph, other), compiled(graph, unseen(other))) << setting.first;
  }
}

TEST(Search, ThreadsEndWithACompilationThatIsCancelled) {
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  const int64_t before = threads();
  const std::thread::id own = std::this_thread::get_id();
  const Progress cancels = [&](std::string_view /*phase*/, int64_t done, int64_t /*total*/) {
    EXPECT_EQ(std::this_thread::get_id(), own);
    return done == 0;
  };
  set_threads(4);
  EXPECT_THROW(compile(random_products(3), unseen(Chip::load("mesh")), Tuning{.progress = cancels}),
               Cancelled);
  set_threads(1);
  // The kernel lists a thread for a moment after it has been joined.
  for (int wait = 0; wait < 1000 && threads() != before; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_EQ(threads(), before);
}

TEST(Digest, GraphsHaveOneJustIfTheirTextsAreEqual) {
  std::set<std::string> texts;
  std::set<std::string> digests;
  for (uint32_t seed = 0; seed < 6; ++seed) {
    const Graph graph = test::random_graph(seed);
    const std::string text = graph.to_text();
    EXPECT_EQ(digest_of(Graph::parse(text)), digest_of(graph));
    // Each digit in turn is changed, be it of a name, a size, an index or a constant.
    for (size_t at = text.find('\n'); at < text.size(); ++at) {
      if (text[at] < '0' || text[at] > '8') continue;
      std::string changed = text;
      ++changed[at];
      try {
        const Graph other = Graph::parse(changed);
        texts.insert(other.to_text());
        digests.insert(digest_of(other));
      } catch (const Error&) {
        continue;  // it is no graph
      }
    }
  }
  EXPECT_GT(texts.size(), 100);
  EXPECT_EQ(digests.size(), texts.size());
}

}  // namespace
}  // namespace tilery::compiler
