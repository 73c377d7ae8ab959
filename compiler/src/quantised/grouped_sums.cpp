// Products whose scales change along the depth, as a sum for each group that is then scaled. The
// mapper chains the two kernels, so those sums are never stored.
#include <algorithm>
#include <numeric>

#include "graph/building.hpp"
#include "quantised/codes.hpp"
#include "quantised/traced_product.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/latency.hpp"

namespace tilery::compiler {
namespace {

// Loading the arrays hides behind DRAM only with some time to spare.
constexpr double kSpareLoading = 1.25;
// For each sum of a group: taking it from the accumulators, and scaling it.
constexpr int64_t kGroupSteps = 3;

/// Over `from`, summed along those of its axes that are not in `kept`.
Value add_total(Graph& graph, Value terms, const Axes& from, AxisSet kept) {
  std::vector<int64_t> summed;
  for (size_t d = 0; d < from.size(); ++d) {
    if (!contains(kept, from[d])) summed.push_back(static_cast<int64_t>(d));
  }
  return summed.empty() ? terms : graph.reduce(ReduceOp::sum, terms, summed);
}

Axes joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The arrays take in a row of weights a cycle, however narrow. For a vector or two, that can be
/// slower than DRAM, and than lanes that multiply the codes themselves.
bool lanes_are_quicker(const Draft& draft, const TracedProduct& product) {
  const auto& [other, weight] = product.operands;
  const Dequantised& parts = present(weight.parts);
  const arch::ChipSpec& chip = draft.chip;
  const auto rows = static_cast<double>(product.nest.points(~set_of(weight.axes)));
  const double steps = parts.half ? 3 : is_fp8(draft.dtype(parts.codes.value)) ? 1 : 2;
  // A core's cycles for each weight. On their way to the arrays the codes take those steps too.
  const double on_lanes = steps / static_cast<double>(chip.core.vector.lanes);
  const double on_arrays = std::max(
      on_lanes, 1 / static_cast<double>(chip.core.matrix.count * chip.core.matrix.columns));
  const double from_dram = static_cast<double>(chip.core.count) * (parts.half ? 0.5 : 1) *
                           chip.clock / chip.memory_bandwidth();
  return kSpareLoading * on_arrays > from_dram && rows * on_lanes <= on_arrays;
}

}  // namespace

std::optional<Value> add_lane_sums(Draft& draft, TracedProduct product) {
  if (product.is_ragged() || !product.make_weight_second(draft) ||
      !lanes_are_quicker(draft, product)) {
    return std::nullopt;
  }
  Graph& graph = draft.graph;
  const SplitNest& nest = product.nest;
  auto& [other, weight] = product.operands;
  Dequantised& parts = present(weight.parts);
  const std::vector<Element> factors = product.take_outer_factors(parts);
  const AxisSet changing = parts.parameter_axes() & product.depth;
  if (nest.points(product.depth & ~changing) == 1 ||
      (parts.half && contains(changing, *parts.half)))
    return std::nullopt;
  const Axes groups = joined(product.result, among(other.axes, changing));
  const Axes all = joined(groups, among(other.axes, product.depth & ~changing));
  if (all.size() > Graph::kMaxRank) return std::nullopt;

  const Value vector = draft.store(other.value);
  const auto spread = [&](const Axes& axes) {
    const Element each = nest.element(graph.reshape(vector, nest.shape(other.axes)), other.axes);
    return as_type(graph, nest.add_view(graph, each, axes), DType::fp32);
  };
  const Value x = spread(all);
  const Value codes = add_real_codes(draft, nest, parts, all);
  const std::optional<Value> share =
      add_half_factor(draft, nest, parts, all, product.depth & ~changing);
  Value terms = graph.map(MapOp::mul, {codes, share ? graph.map(MapOp::mul, {x, *share}) : x});
  if (parts.zero != 0)
    terms = graph.map(MapOp::add, {terms, map_with(graph, MapOp::mul, x, -parts.zero)});
  ir::Reduce sum{.axes = Shape(all.size() - groups.size()), .sums_products = true};
  std::iota(sum.axes.begin(), sum.axes.end(), std::ssize(groups));
  Value sums = graph.append({sum, {terms}, {DType::fp32, nest.shape(groups)}, product.node.source});
  if (changing != 0) draft.store(sums);

  // A group's zero point and its offset each multiply the vector's total.
  const auto times_total = [&](const Element& parameter) {
    const Axes own = among(other.axes, set_of(groups));
    const Value total = draft.store(add_total(graph, spread(other.axes), other.axes, set_of(own)));
    return graph.map(MapOp::mul, {nest.add_view(graph, nest.element(total, own), groups),
                                  add_factors(draft, nest, {&parameter, 1}, groups)});
  };
  if (parts.zeros) sums = graph.map(MapOp::sub, {sums, times_total(*parts.zeros)});
  if (!parts.factors.empty())
    sums = graph.map(MapOp::mul, {sums, add_factors(draft, nest, parts.factors, groups)});
  if (parts.offset) sums = graph.map(MapOp::add, {sums, times_total(*parts.offset)});
  return product.add_result(draft, add_total(graph, sums, groups, set_of(product.result)), factors);
}

std::optional<Value> add_block_sums(Draft& draft, TracedProduct product) {
  Graph& graph = draft.graph;
  const SplitNest& nest = product.nest;
  const arch::ChipSpec& chip = draft.chip;
  if (product.is_ragged() || !product.make_weight_second(draft)) return std::nullopt;
  const DType dtype = draft.dtype(present(product.operands[1].parts).codes.value);
  if (dtype == DType::uint8 || !chip.has_matrix_type(chip_type(dtype))) return std::nullopt;

  std::vector<Element> outer;
  std::vector<Element> inner;
  AxisSet changing = 0;
  for (TracedProduct::Operand& operand : product.operands) {
    Dequantised& parts = present(operand.parts);
    if (draft.dtype(parts.codes.value) != dtype || parts.zero != 0 || parts.zeros || parts.offset ||
        parts.is_fp4 || parts.is_padded) {
      return std::nullopt;
    }
    std::ranges::copy(product.take_outer_factors(parts), std::back_inserter(outer));
    inner.insert(inner.end(), parts.factors.begin(), parts.factors.end());
    changing |= parts.parameter_axes() & product.depth;
  }
  // It gains if a block fills the arrays' depth, rows keep them busy, and the lanes keep up.
  const auto& [other, weight] = product.operands;
  const int64_t pass = arch::pass_depth(chip, chip_type(dtype));
  const int64_t passes = nest.points(product.depth & ~changing) / pass;
  const Axes blocks = joined(among(other.axes, changing), product.result);
  if (changing == 0 || nest.points(~set_of(weight.axes)) < pass ||
      blocks.size() > Graph::kMaxRank ||
      kGroupSteps * chip.core.matrix.count * chip.core.matrix.columns >
          passes * chip.core.vector.lanes) {
    return std::nullopt;
  }
  const auto codes = [&](const TracedProduct::Operand& operand) {
    return nest.add_view(graph, present(operand.parts).codes, operand.axes);
  };
  const Value streamed = codes(other);
  const Value sums = draft.store(product.add_sums(draft, streamed, codes(weight), blocks));
  const Value scaled = graph.map(
      MapOp::mul, {as_type(graph, sums, DType::fp32), add_factors(draft, nest, inner, blocks)});
  return product.add_result(draft, add_total(graph, scaled, blocks, set_of(product.result)), outer);
}

}  // namespace tilery::compiler
