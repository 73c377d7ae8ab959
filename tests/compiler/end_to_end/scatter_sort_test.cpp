#include <gmock/gmock.h>

#include <limits>

#include "harness.hpp"

namespace tilery::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int64_t kGreatest = std::numeric_limits<int32_t>::max();

template <class Key>
std::vector<int32_t> sorted(Target target, const std::vector<Key>& keys, bool descending) {
  const Device device = Device::open(Chip::load("tiny"), target);
  const Buffer buffer = device.upload(keys, {std::ssize(keys)});
  Graph graph;
  graph.output("y", graph.sort(graph.input("keys", buffer.type()), 0, descending));
  return device.launch(device.compile(graph), {buffer})
      .wait()
      .outputs[0]
      .template download<int32_t>();
}

template <class T>
std::vector<T> scattered(Target target, ScatterOp op, const std::vector<T>& start,
                         const std::vector<int32_t>& indices, const std::vector<T>& updates) {
  const Device device = Device::open(Chip::load("edge"), target);
  const std::vector<Buffer> given = {device.upload(start, {std::ssize(start)}),
                                     device.upload(indices, {std::ssize(indices)}),
                                     device.upload(updates, {std::ssize(updates)})};
  Graph graph;
  for (const Buffer& each : given) graph.input(std::to_string(graph.inputs().size()), each.type());
  graph.output("y", graph.scatter(op, {0}, {1}, {2}));
  return device.launch(device.compile(graph), given).wait().outputs[0].template download<T>();
}

TEST(Scatter, TakesDuplicatesInOrderAndRefusesABadIndex) {
  for (const Target target : {Target::cpu, Target::sim}) {
    EXPECT_THAT(scattered<float>(target, ScatterOp::set, {1, 2, 3}, {2, 0, 2}, {10, 20, 30}),
                ElementsAre(20, 2, 30));
    EXPECT_THAT(scattered<int8_t>(target, ScatterOp::add, {1, 2, 3}, {2, 0, 2}, {100, 20, 100}),
                ElementsAre(21, 2, -53));
    for (const int32_t index : {-1, 2}) {
      EXPECT_THROW(scattered<float>(target, ScatterOp::set, {1, 2}, {index}, {0}), Error);
    }
  }
}

TEST(Scatter, AddsInt64ExactlyOrFaults) {
  const auto add = [](const std::vector<int64_t>& start, const std::vector<int64_t>& updates) {
    return scattered(Target::sim, ScatterOp::add, start, std::vector<int32_t>(updates.size()),
                     updates);
  };
  EXPECT_THAT(add({kGreatest, -kGreatest - 1}, {kGreatest, -kGreatest, -1}),
              ElementsAre(kGreatest - 1, -kGreatest - 1));
  EXPECT_THAT(add({39'999 - kGreatest}, std::vector<int64_t>(40'000, -1)),
              ElementsAre(-kGreatest - 1));
  EXPECT_THROW(add({kGreatest}, {1}), Fault);
  EXPECT_THROW(add({0}, {kGreatest, kGreatest, 2}), Fault);
}

TEST(Scatter, ManyTilesOfDuplicatesAgreeOnSeveralCores) {
  for (const ScatterOp op : {ScatterOp::set, ScatterOp::add}) {
    Graph graph;
    const Value target = graph.input("target", {DType::fp32, {5, 700}});
    const Value indices = graph.map(MapOp::abs, {graph.input("i", {DType::int64, {301}})});
    graph.output("y",
                 graph.scatter(op, target, indices, graph.input("u", {DType::fp32, {301, 700}})));
    EXPECT_TRUE(agrees(graph, Chip::load("tiny").replace({{"core.count", "3"}})));
    EXPECT_TRUE(agrees(graph, Chip::load("server")));
  }
}

TEST(Scatter, NamesWhatIsWrongWithItsOperands) {
  Graph graph;
  const Value flags = graph.input("flags", {DType::boolean, {4, 2}});
  const Value indices = graph.input("indices", {DType::int32, {3}});
  EXPECT_THAT([&] { graph.scatter(ScatterOp::set, flags, indices, flags); },
              ThrowsMessage<Error>(HasSubstr("must be bool[3, 2], but got bool[4, 2]")));
  EXPECT_THAT([&] { graph.scatter(ScatterOp::add, flags, indices, flags); },
              ThrowsMessage<Error>(HasSubstr("add takes floats or integers")));
}

TEST(Sort, IsStableWithNanGreatestAndZerosEqual) {
  using Limits = std::numeric_limits<float>;
  const std::vector<float> keys = {-Limits::quiet_NaN(),
                                   0,
                                   Limits::infinity(),
                                   -0.0F,
                                   -Limits::infinity(),
                                   Limits::quiet_NaN(),
                                   -1,
                                   -2,
                                   0};
  const std::vector<int64_t> ends = {kGreatest, -kGreatest - 1, 0, kGreatest};
  for (const Target target : {Target::cpu, Target::sim}) {
    EXPECT_THAT(sorted(target, keys, false), ElementsAre(4, 7, 6, 1, 3, 8, 2, 0, 5));
    EXPECT_THAT(sorted(target, keys, true), ElementsAre(0, 5, 2, 1, 3, 8, 6, 7, 4));
    EXPECT_THAT(sorted(target, ends, true), ElementsAre(0, 3, 2, 1));
  }
}

TEST(Sort, ATopKSelectsItsPlacesInOrderWithoutSortingTheRest) {
  for (const bool descending : {false, true}) {
    Graph graph;
    const Value order = graph.sort(graph.input("x", {DType::fp32, {3, 300}}), 1, descending);
    graph.output("first", graph.view(order, {3, 5}, {{0, {1, 0}}, {0, {0, 1}}}));
    EXPECT_TRUE(agrees(graph, Chip::load("edge")));
    EXPECT_LE(estimate(graph, Chip::load("edge")).kernels.size(), 3 * 5 + 2);
  }
}

TEST(Sort, AFewPlacesOfManyShortRowsAreSelectedToo) {
  const auto top = [](int64_t places) {
    Graph graph;
    const Value order = graph.sort(graph.input("x", {DType::fp32, {100, 64}}), 1, true);
    graph.output("first", graph.view(order, {100, places}, {{0, {1, 0}}, {0, {0, 1}}}));
    return graph;
  };
  const Chip chip = Chip::load("tiny");
  EXPECT_TRUE(agrees(top(2), chip));
  EXPECT_LT(3 * estimate(top(2), chip).cycles(), estimate(top(64), chip).cycles());
}

TEST(Sort, OnePlaceIsFoundWithoutSortingTheRest) {
  for (const bool descending : {false, true}) {
    Graph graph;
    const Value order = graph.sort(graph.input("x", {DType::fp32, {3, 300}}), 1, descending);
    graph.output("kth", graph.view(order, {3}, {{0, {1}}, {descending ? 299 : 140, {0}}}));
    EXPECT_TRUE(agrees(graph, Chip::load("edge")));
    EXPECT_LE(estimate(graph, Chip::load("edge")).kernels.size(), 10);
  }
}

TEST(Sort, TheChoicesOfATopKAreGroupedByCounting) {
  for (const bool descending : {false, true}) {
    Graph graph;
    const Value experts = graph.sort(graph.input("scores", {DType::fp32, {111, 7}}), 1);
    const Value chosen = graph.view(experts, {111, 3}, {{0, {1, 0}}, {0, {0, 1}}});
    const Value order = graph.sort(graph.reshape(chosen, {333}), 0, descending);
    const Value rows = graph.input("rows", {DType::fp32, {333, 2}});
    graph.output("order", order);
    graph.output("unsorted", graph.scatter(ScatterOp::set, rows, order, rows));
    EXPECT_TRUE(agrees(graph, Chip::load("edge")));
    EXPECT_LE(estimate(graph, Chip::load("edge")).kernels.size(), 20);  // a network takes 90
  }
}

TEST(Sort, LongAxesAgreeWithTheCpu) {
  for (const Shape& shape : {Shape{1, 257}, Shape{2, 512, 3}, Shape{1, 50'000}}) {
    Graph graph;
    graph.output("y", graph.sort(graph.input("x", {DType::fp32, shape}), 1, shape[0] == 2));
    EXPECT_TRUE(agrees(graph, Chip::load("edge")));
  }
  // The padding has this key too, and must stay behind it.
  const std::vector<int64_t> greatest(300, kGreatest);
  EXPECT_EQ(sorted(Target::sim, greatest, false), sorted(Target::cpu, greatest, false));
}

}  // namespace
}  // namespace tilery::test
