// Ways to spare storing an operand of a contraction.
#pragma once

#include <optional>
#include <utility>

#include "fuse/factored.hpp"

namespace tilery::compiler {

/// Whether the node is a contraction of floats that sums, and uses each element of `operand` once,
/// as it does a matrix that multiplies a vector. Lanes that make the operand can then sum it too.
bool uses_once(const Graph& graph, const ir::Node& node, Value operand);
/// As maps and a reduction, if one kernel can compute those with the operands.
std::optional<Fragment> sum_on_lanes(const FactoredProduct& product, const Composer& composer);

/// The two factors of an fp32 value that is a broadcast load times a scale. The load is first.
std::optional<std::pair<Fragment, Fragment>> as_scaled_broadcast(const Fragment& value);
/// With the scale of such an operand applied to the other instead, if that leaves less to store.
std::optional<FactoredProduct> with_scale_moved(FactoredProduct product, const Composer& composer);

}  // namespace tilery::compiler
