#include "partition/rates.hpp"

#include <algorithm>
#include <cmath>

#include "graph/queries.hpp"
#include "price/price.hpp"
#include "tilery/arch/latency.hpp"

namespace tilery::compiler {
namespace {

constexpr double kStreamEfficiency = 0.9;

/// The mean of the largest of so many draws, in standard deviations.
double deviations(int64_t parts) { return std::sqrt(1.5 * std::log(real(parts))); }

struct GroupLoad {
  double rows;
  double groups;  ///< that have any
};

GroupLoad busiest_load(const Graph& graph, const ir::Node& product) {
  const auto& ragged = std::get<ir::RaggedContract>(product.primitive);
  const double groups = real(graph.type(product.operands[1]).shape[0]);
  const double all = std::max(groups, real(ragged.all_groups));
  const double rows = real(product.type.shape[0]);
  const double choices = real(std::max<int64_t>(ragged.choices, 1));
  const double chosen = 1 - std::pow(1 - std::min(choices / all, 1.0), rows / choices);
  const double spread = deviations(ragged.parts);
  const double own = rows * groups / all;
  const double used = groups * chosen + spread * std::sqrt(groups * chosen * (1 - chosen));
  return {std::min(rows, own + spread * std::sqrt(own)), std::clamp(used, 1.0, groups)};
}

}  // namespace

Footprints::Footprints(const Graph& graph) {
  for (const ir::Node& node : graph.nodes()) {
    const double own = real(chip_bytes(node.type));
    double behind = 0;
    double in_inputs = is<ir::Input>(node) ? own : 0;
    const bool passes = is<ir::View, ir::Reshape, ir::Map, ir::Concatenate, ir::Scatter, ir::Gather,
                           ir::Constant, ir::Iota>(node);
    for (size_t i = 0; passes && i < node.operands.size(); ++i) {
      behind += all[node.operands[i].id];
      in_inputs += of_inputs[node.operands[i].id];
    }
    all.push_back(passes && !is<ir::Gather>(node) ? std::min(own, behind) : own);
    of_inputs.push_back(std::min(own, in_inputs));
  }
}

double arithmetic_cycles(const Graph& graph, const ir::Node& product, const arch::ChipSpec& chip) {
  const double macs = real(multiply_adds(graph, product));
  if (macs == 0) return 0;
  const ir::Contract& equation = *equation_of(product);
  double rows = 1;
  double columns = 1;
  double batch = 1;
  for (size_t axis = 0; axis < equation.result.size(); ++axis) {
    const auto has = [&](const std::string& letters) {
      return letters.find(equation.result[axis]) != std::string::npos;
    };
    double& kind = !has(equation.lhs) ? columns : !has(equation.rhs) ? rows : batch;
    kind *= real(product.type.shape[axis]);
  }
  const double depth = macs / (rows * columns * batch);
  const bool is_ragged = is<ir::RaggedContract>(product);
  if (is_ragged) {
    const GroupLoad load = busiest_load(graph, product);
    batch = load.groups;
    rows = load.rows / load.groups;
  }

  const auto& core = chip.core;
  const double on_lanes = 2 * batch * rows * columns * depth / real(core.vector.lanes);
  arch::ElementType type = chip_type(graph.type(product.operands[0]).dtype);
  if (is<ir::ScaledContract>(product)) type = arch::Type::fp4;
  if (!chip.has_matrix_type(type) && type != arch::Type::fp32) type = arch::Type::bf16;
  if (!chip.has_matrix_type(type)) return on_lanes / real(core.count);
  const double pass = real(arch::pass_depth(chip, type) * arch::values_per_element(type));
  const auto on_arrays = [&](double streamed, double held) {
    const double passes =
        std::ceil(depth / pass) * std::ceil(held / real(core.matrix.count * core.matrix.columns));
    return batch * passes *
           std::max(streamed * real(arch::row_interval(type)),
                    std::min(depth, real(core.matrix.rows)));
  };
  const double swapped = is_ragged ? INFINITY : on_arrays(columns, rows);
  const double by_row = std::min(rows, columns) < 2 ? on_lanes : INFINITY;
  // Whichever engine it is, the stationary operand comes through the cores' ports.
  const double loading = batch * depth * columns * real(arch::element_bytes(type)) /
                         real(arch::values_per_element(type) * chip.network.port_width);
  return std::max(std::min({on_arrays(rows, columns), swapped, by_row}), loading) /
         real(core.count);
}

double share_read(const Graph& graph, const ir::Node& product) {
  if (!is<ir::RaggedContract>(product) || multiply_adds(graph, product) == 0) return 1;
  return busiest_load(graph, product).groups / real(graph.type(product.operands[1]).shape[0]);
}

double memory_cycles(double bytes, const arch::ChipSpec& chip) {
  return bytes / (kStreamEfficiency * chip.memory_bandwidth()) * chip.clock;
}

}  // namespace tilery::compiler
