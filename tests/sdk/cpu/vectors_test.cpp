// The vector loops and the threads, against plain loops and the C library.
#include <hwy/targets.h>

#include <bit>
#include <cmath>
#include <functional>
#include <random>
#include <thread>

#include "cpu/numbers.hpp"
#include "cpu/thread_pool.hpp"
#include "fails_with.hpp"
#include "sdk/cpu/harness.hpp"

namespace tilery::cpu {
namespace {

class VectorsTest : public CpuTest {
 protected:
  // Calls `check` with each instruction set that the host has, and with none.
  static void on_each_instruction_set(const std::function<void()>& check) {
    const int64_t supported = hwy::SupportedTargets();
    const int64_t none = HWY_EMU128 | HWY_SCALAR;
    for (const int64_t allowed :
         std::array<int64_t, 3>{supported, supported & (HWY_AVX2 | none), none}) {
      hwy::SetSupportedTargetsForTest(allowed);
      check();
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  Floats noise(int64_t count, float spread = 1) {
    Floats values(count);
    std::normal_distribution<float> normal(0, spread);
    for (float& value : values) value = normal(random);
    return values;
  }

  std::mt19937 random{1};
};

bool same(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

const Floats kSpecial = {0, -0.0, INFINITY, -INFINITY, NAN, 1e-45, -1e-40, 3e38, -3e38, 1, -1};

TEST_F(VectorsTest, FunctionsRoundAsTheCLibraryDoes) {
  Floats x = noise(5000, 2);
  for (const float wide : noise(2000, 60)) x.push_back(wide);
  for (int i = 0; i < 5000; ++i) x.push_back(std::bit_cast<float>(static_cast<uint32_t>(random())));
  x.insert(x.end(), kSpecial.begin(), kSpecial.end());
  const Value input = floats(x);
  const std::vector<std::pair<MapOp, double (*)(double)>> functions = {
      {MapOp::exp, ::exp}, {MapOp::tanh, ::tanh}, {MapOp::erf, ::erf}};
  on_each_instruction_set([&] {
    for (const auto& [op, function] : functions) {
      const Floats y = run(graph.map(op, {input}));
      for (size_t i = 0; i < x.size(); ++i) {
        // Either neighbour will do where the value is all but halfway between them.
        const double exact = function(x[i]);
        ASSERT_TRUE(same(y[i], exact * (1 - 1e-11)) || same(y[i], exact * (1 + 1e-11)))
            << to_string(op) << " of " << x[i] << " is " << y[i];
      }
    }
  });
}

TEST_F(VectorsTest, ArithmeticIsThatOfDoubles) {
  Floats a = noise(1000);
  Floats b = noise(1000);
  for (const float first : kSpecial) {
    a.insert(a.end(), kSpecial.size(), first);
    b.insert(b.end(), kSpecial.begin(), kSpecial.end());
  }
  const std::vector operands = {floats(a), floats(b)};
  const std::vector<std::pair<MapOp, std::function<double(double, double)>>> operations = {
      {MapOp::add, std::plus()},
      {MapOp::sub, std::minus()},
      {MapOp::mul, std::multiplies()},
      {MapOp::div, std::divides()},
      {MapOp::min, [](double x, double y) { return lesser(x, y); }},
      {MapOp::max, [](double x, double y) { return greater(x, y); }}};
  on_each_instruction_set([&] {
    for (const auto& [op, function] : operations) {
      const Floats y = run(graph.map(op, operands));
      for (size_t i = 0; i < a.size(); ++i) {
        ASSERT_TRUE(same(y[i], function(a[i], b[i]))) << to_string(op) << a[i] << ", " << b[i];
      }
    }
  });
}

TEST_F(VectorsTest, ReductionsSeeEveryElementOnce) {
  constexpr int64_t kSide = 43;
  Floats diagonal(kSide * kSide, 1);
  for (int64_t i = 0; i < kSide; ++i) diagonal[i * kSide + i] = 5;
  const Value x = given(DType::fp32, {kSide, kSide}, diagonal);
  on_each_instruction_set([&] {
    for (const int64_t axis : {0, 1}) {
      EXPECT_EQ(run(graph.reduce(ReduceOp::sum, x, {axis})), Floats(kSide, kSide + 4));
      EXPECT_EQ(run(graph.reduce(ReduceOp::max, x, {axis})), Floats(kSide, 5));
      EXPECT_EQ(run(graph.reduce(ReduceOp::min, graph.map(MapOp::neg, {x}), {axis})),
                Floats(kSide, -5));
    }
  });
}

TEST_F(VectorsTest, ProductsOfEveryWidthMatchTheDefinition) {
  constexpr int64_t kRows = 69;
  constexpr int64_t kDepth = 5;
  const Floats a = noise(kRows * kDepth);
  const Value lhs = given(DType::fp32, {kRows, kDepth}, a);
  for (int64_t width = 1; width < 140; width += 7) {
    const Floats b = noise(kDepth * width);
    const Value product = graph.contract("mk,kn->mn", lhs, given(DType::fp32, {kDepth, width}, b));
    std::vector<double> expected(kRows * width);
    for (int64_t i = 0; i < kRows * width; ++i) {
      for (int64_t k = 0; k < kDepth; ++k) {
        expected[i] += double{a[i / width * kDepth + k]} * b[k * width + i % width];
      }
    }
    on_each_instruction_set([&] {
      const Floats y = run(product);
      for (size_t i = 0; i < y.size(); ++i) ASSERT_NEAR(y[i], expected[i], 5e-6) << width;
    });
  }
}

TEST_F(VectorsTest, ThreadsChangeNoBit) {
  const Value x = given(DType::fp32, {300, 290}, noise(300 * 290));
  const Value square = graph.contract("mk,nk->mn", x, x);
  const Value mixed =
      graph.map(MapOp::div, {square, graph.broadcast(floats(noise(300)), {300, 300})});
  const Value y = graph.contract("mk,kn->mn", graph.map(MapOp::erf, {mixed}),
                                 given(DType::fp32, {300, 40}, noise(300 * 40)));
  const Floats alone = run(y);
  for (const int count : {2, 3, 8}) {
    threads = count;
    EXPECT_EQ(run(y), alone);
  }
}

TEST_F(VectorsTest, CancellingStopsEveryThreadAndOnlyTheCallerHearsOfProgress) {
  threads = 3;
  const Value ones = graph.constant(1, {DType::fp32, {3, int64_t{1} << 44}});
  int calls = 0;
  const auto fifth_stops = [&, caller = std::this_thread::get_id()](auto...) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return ++calls < 5;
  };
  EXPECT_THROW(run(graph.contract("bk,bk->b", ones, ones), fifth_stops), Cancelled);
  EXPECT_EQ(calls, 5);
}

TEST(ThreadPoolTest, AHelpersFailureStopsTheCallerAndReachesIt) {
  const Progress none;
  ProgressPoll poll(none, 1);
  ThreadPool thread_pool(2);
  const ThreadPool::Work work = [caller = std::this_thread::get_id()](const auto& next_part,
                                                                      ProgressPoll&) {
    if (std::this_thread::get_id() != caller) throw Error("the helper failed");
    while (next_part() >= 0) std::this_thread::yield();
  };
  EXPECT_FAILS(thread_pool.share(int64_t{1} << 60, 1 << 30, poll, work), "the helper failed");
}

}  // namespace
}  // namespace tilery::cpu
