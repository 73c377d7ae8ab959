#include <random>

#include "fails_with.hpp"
#include "sdk/cpu/harness.hpp"

namespace tilery::cpu {
namespace {

using MovementTest = CpuTest;

TEST_F(MovementTest, Views) {
  const Value x = counting({4});
  EXPECT_EQ(run(graph.view(x, {2}, {{3, {-2}}})), (Floats{4, 2}));
  EXPECT_EQ(run(graph.view(x, {2, 3}, {{-1, {2, 1}}}, 9)), (Floats{9, 1, 2, 2, 3, 4}));
  EXPECT_EQ(run(graph.view(x, {2}, {{4, {1}}}, 9)), (Floats{9, 9}));
  EXPECT_EQ(run(graph.view(x, {3}, {{1 - (int64_t{1} << 50), {int64_t{1} << 50}}})),
            (Floats{0, 2, 0}));
  EXPECT_EQ(run(graph.view(counting({0}), {2}, {{0, {1}}}, 7)), (Floats{7, 7}));
  EXPECT_EQ(run(graph.view(counting({2, 2}), {2}, {{0, {1}}, {0, {1}}})), (Floats{1, 4}));
}

// The definition of a view.
Floats viewed(const Floats& source, const Shape& from, const Shape& shape,
              const std::vector<AffineIndex>& index, float fill) {
  Floats result;
  for (const Shape& i : indices_of(shape)) {
    bool inside = true;
    int64_t position = 0;
    for (size_t axis = 0; axis < from.size(); ++axis) {
      const int64_t along =
          std::inner_product(i.begin(), i.end(), index[axis].steps.begin(), index[axis].offset);
      inside = inside && along >= 0 && along < from[axis];
      position = position * from[axis] + along;
    }
    result.push_back(inside ? source[position] : fill);
  }
  return result;
}

TEST_F(MovementTest, ChainsOfRandomViewsAndReshapesMatchTheDefinition) {
  std::mt19937 random(1);
  const auto pick = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  const Value x = counting({6, 5, 8});
  const Graph start = graph;
  for (int trial = 0; trial < 1000; ++trial) {
    graph = start;
    Value value = x;
    Floats expected = run(x);
    for (int link = 1; link <= 2; ++link) {
      const Shape from = graph.type(value).shape;
      Shape shape(pick(0, 4));
      for (int64_t& size : shape) size = pick(1, 4);
      std::vector<AffineIndex> index(from.size());
      for (AffineIndex& axis : index) {
        axis.offset = pick(-1, 2);
        for (size_t j = 0; j < shape.size(); ++j) {
          axis.steps.push_back(pick(0, 2) == 0 ? pick(-1, 2) : 0);
        }
      }
      expected = viewed(expected, from, shape, index, -link);
      value = graph.view(value, shape, index, -link);
      std::shuffle(shape.begin(), shape.end(), random);
      if (pick(0, 1) == 0) value = graph.reshape(value, shape);
      ASSERT_EQ(run(value), expected) << graph.to_text();
    }
  }
}

TEST_F(MovementTest, ReshapesATransposition) {
  const Value turned = graph.permute(counting({4, 2}), {1, 0});
  const Floats expected = {1, 3, 5, 7, 2, 4, 6, 8};
  for (const Shape& shape : {Shape{8}, Shape{2, 1, 2, 2}, Shape{4, 2}}) {
    EXPECT_EQ(run(graph.reshape(turned, shape)), expected);
  }
  EXPECT_EQ(run(graph.reshape(counting({0, 3}), {5, 0, 2})), Floats{});
}

TEST_F(MovementTest, ConstantsAndIotas) {
  EXPECT_EQ(run<uint16_t>(graph.constant(1.5, {DType::bf16, {2}})),
            std::vector<uint16_t>(2, 0x3fc0));
  EXPECT_EQ(run<int64_t>(graph.constant(0x1p40, {DType::int64, {}})), Longs{int64_t{1} << 40});
  EXPECT_EQ(run<int32_t>(graph.iota(1, {DType::int32, {2, 2, 2}})), (Ints{0, 0, 1, 1, 0, 0, 1, 1}));
  EXPECT_EQ(run<int64_t>(graph.iota(0, {DType::int64, {2000}})).back(), 1999);
  EXPECT_EQ(run<int64_t>(graph.iota(0, {DType::int64, {3, 0}})), Longs{});
}

TEST_F(MovementTest, Gathers) {
  const Value table = graph.permute(counting({2, 3}), {1, 0});
  EXPECT_EQ(run(graph.gather(table, longs({2, 0, 2}))), (Floats{3, 6, 1, 4, 3, 6}));
  EXPECT_EQ(run(graph.gather(counting({3}), given(DType::int32, {}, Ints{1}))), Floats{2});
  EXPECT_EQ(run(graph.gather(counting({0, 2}), ints({}))), Floats{});
  EXPECT_FAILS(run(graph.gather(table, ints({3}))), "the index 3 is out of range for 3 rows");
  EXPECT_FAILS(run(graph.gather(table, ints({-1}))), "the index -1");
  EXPECT_FAILS(run(graph.gather(table, longs({int64_t{1} << 32}))), "the index 4294967296");
}

TEST_F(MovementTest, Concatenates) {
  const Value x = counting({2, 2});
  const Value turned = graph.permute(x, {1, 0});
  EXPECT_EQ(run(graph.concatenate({x, turned}, 0)), (Floats{1, 2, 3, 4, 1, 3, 2, 4}));
  EXPECT_EQ(run(graph.concatenate({turned, counting({2, 0}), counting({2, 1})}, 1)),
            (Floats{1, 3, 1, 2, 4, 2}));
}

TEST_F(MovementTest, KeepsTheBitsOfANan) {
  const Ints bits = {0x7f800001, -1};
  const Value x = graph.bitcast(ints(bits), DType::fp32);
  EXPECT_EQ(run<int32_t>(graph.concatenate({x}, 0)), bits);
}

}  // namespace
}  // namespace tilery::cpu
