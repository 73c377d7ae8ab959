// Masks that a scatter makes of a top-k's positions. The seeded keys are full of ties.
#include <algorithm>
#include <random>

#include "fails_with.hpp"
#include "harness.hpp"
#include "random_chip.hpp"
#include "seeds.hpp"

namespace tilery::test {
namespace {

struct TopMask {
  int64_t batch = 1, queries = 1, keys = 300, count = 200;
  bool descending = true;
  bool drops_zeros = false;  ///< a chosen key of 0 marks place 0 instead
  enum class Table : uint8_t { none, shared, by_batch, only_of_chosen } table = Table::none;
  bool adds_place = false;  ///< in the top-k, so that the order matters
  int64_t width = 300;
  int64_t group = 1;    ///< each key stands for so many places
  int64_t padding = 0;  ///< places of 7 after the top-k's
  int64_t tail = 0;     ///< places before them, from an input
};

Graph top_mask_graph(const TopMask& it) {
  Graph g;
  const TensorType all{DType::int32, {it.batch, it.queries, it.keys}};
  TensorType top{DType::int32, {it.batch, it.queries, it.count}};
  const auto with = [&](MapOp op, Value value, int64_t number) {
    return g.map(op, {value, g.constant(static_cast<double>(number), g.type(value))});
  };
  // As the front ends flatten positions along the last axis.
  const auto flat = [&](Value positions, int64_t length) {
    const Value valid = g.map(MapOp::bit_and, {g.map(MapOp::le, {g.constant(0, top), positions}),
                                               with(MapOp::lt, positions, length)});
    Value index = g.map(MapOp::select, {valid, positions, g.constant(0, top)});
    index = g.map(MapOp::add, {index, with(MapOp::mul, g.iota(0, top), it.queries * length)});
    index = g.map(MapOp::add, {index, with(MapOp::mul, g.iota(1, top), length)});
    return g.map(MapOp::select, {valid, index, g.constant(-1, top)});
  };

  Value keys = g.input("keys", {DType::fp32, all.shape});
  int64_t entries = it.keys * it.group;
  if (it.table == TopMask::Table::only_of_chosen) {
    entries = it.count;
    keys = g.cast(g.map(MapOp::neg, {g.iota(2, all)}), DType::fp32);
  }
  Value positions = g.view(g.sort(keys, 2, it.descending), top.shape,
                           {{0, {1, 0, 0}}, {0, {0, 1, 0}}, {0, {0, 0, 1}}});
  if (it.drops_zeros) {
    const Value values = g.gather(g.reshape(keys, {all.elements()}), flat(positions, it.keys));
    positions = g.map(MapOp::select, {with(MapOp::eq, values, 0), g.constant(0, top), positions});
  }
  if (it.group > 1) {
    const TensorType each{DType::int32, {it.batch, it.queries, it.count, it.group}};
    const Value first = g.view(with(MapOp::mul, positions, it.group), each.shape,
                               {{0, {1, 0, 0, 0}}, {0, {0, 1, 0, 0}}, {0, {0, 0, 1, 0}}});
    top.shape.back() *= it.group;
    positions = g.reshape(g.map(MapOp::add, {first, g.iota(3, each)}), top.shape);
  }
  if (it.padding > 0) {
    top.shape.back() += it.padding;
    positions = g.view(positions, top.shape, {{0, {1, 0, 0}}, {0, {0, 1, 0}}, {0, {0, 0, 1}}}, 7);
  }
  if (it.tail > 0) {
    top.shape.back() += it.tail;
    const Value tail = g.input("tail", {DType::int32, {it.batch, it.queries, it.tail}});
    positions = g.concatenate({with(MapOp::mul, g.map(MapOp::abs, {tail}), 50), positions}, 2);
  }
  if (it.table != TopMask::Table::none) {
    const TensorType type{DType::int32, {it.batch * entries}};
    const Value table =
        g.map(MapOp::add, {g.map(MapOp::abs, {g.input("table", type)}), g.iota(0, type)});
    Value index = g.reshape(positions, {it.batch, it.queries * top.shape.back()});
    if (it.table == TopMask::Table::by_batch) {
      index = g.map(MapOp::add, {index, with(MapOp::mul, g.iota(0, g.type(index)), entries)});
    }
    positions = with(MapOp::rem, g.reshape(g.gather(table, index), top.shape), it.width);
  }
  if (it.adds_place) {
    positions = with(MapOp::rem, g.map(MapOp::add, {positions, g.iota(2, top)}), it.width);
  }
  const Value target = g.input("target", {DType::fp32, {it.batch * it.queries * it.width}});
  g.output("mask", g.scatter(ScatterOp::set, target, flat(positions, it.width),
                             g.constant(9, {DType::fp32, top.shape})));
  return g;
}

TEST(TopMasks, AgreeWithTheCpuOnRandomChips) {
  for (const uint32_t seed : many_seeds(9)) {
    std::mt19937 random(seed);
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    TopMask it{up_to(2), up_to(3), 256 + up_to(70)};
    it.count = up_to(5) == 1 ? it.keys : 15 + up_to(it.keys - 15);
    it.descending = up_to(2) == 1;
    it.drops_zeros = up_to(2) == 1;
    it.table = static_cast<TopMask::Table>(seed % 3);
    it.adds_place = seed % 9 == 8;
    it.group = seed % 2 == 0 ? 1 : 1 + up_to(3);
    it.padding = 5 * (up_to(2) - 1);
    it.tail = up_to(3) - 1;
    it.width = it.keys * it.group + up_to(2) - 1;
    EXPECT_TRUE(agrees(top_mask_graph(it), random_chip(seed))) << "seed " << seed;
  }
}

TEST(TopMasks, OnlyAChosenPositionCanBeOutOfRange) {
  const Chip chip = Chip::load("edge");
  EXPECT_TRUE(
      agrees(top_mask_graph({.queries = 3, .table = TopMask::Table::only_of_chosen}), chip));
  EXPECT_FAILS(run(top_mask_graph({.queries = 3, .width = 250}), chip), "index");
  EXPECT_FAILS(
      run(top_mask_graph(
              {.queries = 3, .descending = false, .table = TopMask::Table::only_of_chosen}),
          chip),
      "index");
}

TEST(TopMasks, ManyQueriesTakeLessThanACycleForEachChosenKey) {
  const TopMask it{.queries = 256,
                   .keys = 2048,
                   .count = 512,
                   .drops_zeros = true,
                   .table = TopMask::Table::shared,
                   .width = 2048};
  EXPECT_LT(estimate(top_mask_graph(it), Chip::load("server")).cycles(), it.queries * it.count);
}

TEST(TopMasks, GroupsOfKeysWithATailTakeLessThanACycleForEachPlace) {
  TopMask it{.queries = 256,
             .keys = 512,
             .count = 256,
             .drops_zeros = true,
             .table = TopMask::Table::shared,
             .width = 2048,
             .group = 4,
             .padding = 5,
             .tail = 3};
  EXPECT_LT(estimate(top_mask_graph(it), Chip::load("server")).cycles(),
            it.queries * it.count * it.group / 2);
  it.queries = 5;
  EXPECT_TRUE(agrees(top_mask_graph(it), Chip::load("server")));
}

}  // namespace
}  // namespace tilery::test
