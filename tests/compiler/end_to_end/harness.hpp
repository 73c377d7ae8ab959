// Runs a graph on seeded inputs, on the chip and on the CPU target.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "tilery/tilery.hpp"

namespace tilery::test {

/// Inputs are whole numbers from -3 to 3 (bool: 0 or 1), so that sums are exact in any order.
inline constexpr int kInputBound = 3;

/// How many chips there are, and the plan that is pinned. A count alone pins tensor parallelism.
struct Chips {
  Chips(int64_t all = 1)  // NOLINT(google-explicit-constructor)
      : count(all), parallel("tp=" + std::to_string(all)) {}
  Chips(int64_t all, std::string plan) : count(all), parallel(std::move(plan)) {}

  int64_t count;
  std::string parallel;  ///< empty leaves it to the planner
};

struct Outcome {
  std::vector<std::vector<double>> outputs;
  Report report;
};

std::vector<Buffer> seeded_arguments(const Graph& graph, const Device& device, uint32_t seed = 1);
/// The outputs, then the updated inputs, which must all be fp32 or int32.
Outcome run(const Graph& graph, const Chip& chip, Target target = Target::sim,
            const CompilerSettings& settings = {}, const Chips& chips = {});
Report estimate(const Graph& graph, const Chip& chip, const Chips& chips = {});
/// Without values, but given the inputs that `run` has.
Report steered_estimate(const Graph& graph, const Chip& chip, const Chips& chips = {});

Executable compile_for(const Graph& graph, const Chip& chip, const Chips& chips);

/// Whether every output is the CPU target's, to within `tolerance` of its largest value.
::testing::AssertionResult agrees(const Graph& graph, const Chip& chip, double tolerance = 0,
                                  const CompilerSettings& settings = {}, const Chips& chips = {});

/// The preset, with no room in its shared SRAM for weights.
Chip streaming(const std::string& preset);

Graph matmul_graph(int64_t m, int64_t k, int64_t n, DType dtype = DType::fp32);
/// A convolution's windows over `[n, c, h, w]`, as `[n, c, oh, ow, kh, kw]`.
Value windows(Graph& graph, Value image, int64_t size, int64_t stride, int64_t padding,
              double fill = 0);
Value softmax(Graph& graph, Value rows);
/// `h[t] = a[t] * h[t - 1] + b[t]` along axis 0, as frameworks write an associative scan: pairs of
/// steps are combined and scanned, and the steps between are filled in.
Value parallel_scan(Graph& graph, Value a, Value b);

}  // namespace tilery::test
