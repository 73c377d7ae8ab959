#include <cmath>
#include <map>
#include <random>

#include "sdk/cpu/harness.hpp"

namespace tilery::cpu {
namespace {

using testing::ElementsAre;
using testing::IsNan;
using ReduceTest = CpuTest;

TEST_F(ReduceTest, RemovesAnyAxes) {
  const Value x = counting({2, 5, 2});
  EXPECT_EQ(run(graph.reduce(ReduceOp::sum, x, {1})), (Floats{25, 30, 75, 80}));
  EXPECT_EQ(run(graph.reduce(ReduceOp::sum, x, {0, 2})), (Floats{26, 34, 42, 50, 58}));
  EXPECT_EQ(run(graph.reduce(ReduceOp::max, x, {1, 2})), (Floats{10, 20}));
  EXPECT_EQ(run(graph.reduce(ReduceOp::min, x, {0, 1, 2})), Floats{1});
  EXPECT_EQ(run(graph.reduce(ReduceOp::sum, counting({}), {})), Floats{1});
  EXPECT_EQ(run(graph.reduce(ReduceOp::sum, counting({2, 0}), {1})), (Floats{0, 0}));
  EXPECT_EQ(run(graph.reduce(ReduceOp::max, counting({0, 2}), {1})), Floats{});
}

TEST_F(ReduceTest, HandlesEachType) {
  EXPECT_THAT(run(graph.reduce(ReduceOp::max, floats({1, NAN, 2}), {0})), ElementsAre(IsNan()));
  EXPECT_EQ(run(graph.reduce(ReduceOp::max, floats({-INFINITY}), {0})), Floats{-INFINITY});
  EXPECT_EQ(run<int32_t>(graph.reduce(ReduceOp::max, ints({-5, -3}), {0})), Ints{-3});
  EXPECT_EQ(
      run<uint8_t>(graph.reduce(ReduceOp::sum, given(DType::uint8, {2}, Bytes{200, 100}), {0})),
      Bytes{44});
  const Value flags = given(DType::boolean, {3, 2}, Bytes{0, 0, 0, 1, 1, 1});
  EXPECT_EQ(run<uint8_t>(graph.reduce(ReduceOp::max, flags, {1})), (Bytes{0, 1, 1}));
  EXPECT_EQ(run<uint8_t>(graph.reduce(ReduceOp::min, flags, {1})), (Bytes{0, 0, 1}));
}

TEST_F(ReduceTest, LongSumsLoseNothing) {
  // Added one at a time in fp32, these would be 1% out; in bf16 the ones would stop at 256.
  const Value tenths = graph.constant(0.1, {DType::fp32, {1000000}});
  EXPECT_EQ(run(graph.reduce(ReduceOp::sum, tenths, {0})), Floats{100000});
  EXPECT_EQ(run(graph.scan(ReduceOp::sum, tenths, 0)).back(), 100000);
  EXPECT_NEAR(run(graph.contract("k,k->", tenths, tenths))[0], 10000, 0.1);
  const Value ones = graph.constant(1, {DType::bf16, {4096}});
  EXPECT_EQ(run(graph.cast(graph.reduce(ReduceOp::sum, ones, {0}), DType::fp32)), Floats{4096});
}

TEST_F(ReduceTest, Scans) {
  const Value x = counting({2, 3});
  EXPECT_EQ(run(graph.scan(ReduceOp::sum, x, 0)), (Floats{1, 2, 3, 5, 7, 9}));
  EXPECT_EQ(run(graph.scan(ReduceOp::sum, x, 1)), (Floats{1, 3, 6, 4, 9, 15}));
  EXPECT_EQ(run<int32_t>(graph.scan(ReduceOp::max, ints({1, 3, 2, 5}), 0)), (Ints{1, 3, 3, 5}));
  EXPECT_THAT(run(graph.scan(ReduceOp::min, floats({2, 3, NAN, 1}), 0)),
              ElementsAre(2, 2, IsNan(), IsNan()));
  EXPECT_EQ(run(graph.scan(ReduceOp::max, counting({3, 0}), 1)), Floats{});
}

class ContractTest : public CpuTest {
 protected:
  using Sizes = std::map<char, int64_t>;

  // Small whole numbers, whose sums are exact in any order, against the definition.
  void check(const std::string& lhs, const std::string& rhs, const std::string& result,
             const Sizes& sizes, DType dtype) {
    const Operand a = random_operand(lhs, sizes);
    const Operand b = random_operand(rhs, sizes);
    const Value product = graph.contract(lhs + "," + rhs + "->" + result,
                                         graph.cast(a.value, dtype), graph.cast(b.value, dtype));
    std::string letters;
    for (const auto& [letter, size] : sizes) letters += letter;
    Floats expected(graph.type(product).elements());
    for (const Shape& index : indices_of(shape_of(letters, sizes))) {
      const auto position = [&](const std::string& part) {
        int64_t at = 0;
        for (const char letter : part) at = at * sizes.at(letter) + index[letters.find(letter)];
        return at;
      };
      expected[position(result)] += a.data[position(lhs)] * b.data[position(rhs)];
    }
    EXPECT_EQ(run(graph.cast(product, DType::fp32)), expected) << graph.to_text();
  }

  std::mt19937 random{1};

 private:
  struct Operand {
    Floats data;
    Value value;
  };

  static Shape shape_of(const std::string& letters, const Sizes& sizes) {
    Shape shape;
    for (const char letter : letters) shape.push_back(sizes.at(letter));
    return shape;
  }

  Operand random_operand(const std::string& letters, const Sizes& sizes) {
    const Shape shape = shape_of(letters, sizes);
    Floats data(TensorType{DType::fp32, shape}.elements());
    for (float& element : data) element = static_cast<float>(random() % 9) - 4;
    return {data, given(DType::fp32, shape, data)};
  }
};

TEST_F(ContractTest, MultipliesMatrices) {
  EXPECT_EQ(run(graph.contract("mk,kn->mn", counting({2, 3}), counting({3, 2}))),
            (Floats{22, 28, 49, 64}));
  EXPECT_EQ(run(graph.contract("mk,kn->mn", counting({1, 0}), counting({0, 2}))), (Floats{0, 0}));
  EXPECT_THAT(run(graph.contract("k,k->", floats({0, 1}), floats({INFINITY, 1}))),
              ElementsAre(IsNan()));
  const Value large = longs({3000000000, 1});
  EXPECT_EQ(run<int64_t>(graph.contract("k,k->", large, large)), Longs{9000000000000000001});
  const Value wraps = ints({65536, 3});
  EXPECT_EQ(run<int32_t>(graph.contract("k,k->", wraps, wraps)), Ints{9});
}

TEST_F(ContractTest, TakesWindowedReversedAndRepeatedOperands) {
  const Value windows = graph.view(counting({4}), {4, 3}, {{-1, {1, 1}}});
  const Value taps = graph.view(floats({1, 10, 100}), {3}, {{2, {-1}}});
  EXPECT_EQ(run(graph.contract("pt,t->p", windows, taps)), (Floats{12, 123, 234, 340}));
  EXPECT_EQ(run(graph.contract("pt,nt->pn", windows, graph.broadcast(taps, {2, 3}))),
            (Floats{12, 12, 123, 123, 234, 234, 340, 340}));
}

TEST_F(ContractTest, RandomEquationsMatchTheDefinition) {
  const std::vector dtypes = {DType::fp32, DType::bf16, DType::fp32, DType::int8, DType::int64};
  for (int trial = 0; trial < 100; ++trial) {
    std::array<std::string, 3> parts;
    Sizes sizes;
    for (const char letter : std::string("abcde").substr(random() % 6)) {
      sizes[letter] = 1 + random() % 4;
      const size_t absent_from = random() % 4;
      for (size_t part = 0; part < 3; ++part) {
        if (part != absent_from) parts[part].insert(random() % (parts[part].size() + 1), 1, letter);
      }
    }
    check(parts[0], parts[1], parts[2], sizes, dtypes[trial % dtypes.size()]);
  }
}

TEST_F(ContractTest, CrossesTileEdgesOnEachAxis) {
  for (const char letter : {'m', 'n', 'k'}) {
    Sizes sizes = {{'b', 2}, {'m', 2}, {'n', 3}, {'k', 2}};
    sizes[letter] = 1700;
    check("bmk", "bkn", "bmn", sizes, DType::fp32);
    check("kbm", "nbk", "nmb", sizes, DType::fp32);
    check("bmk", "bnk", "bmn", sizes, DType::int16);
  }
}

}  // namespace
}  // namespace tilery::cpu
