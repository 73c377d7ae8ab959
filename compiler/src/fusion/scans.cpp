#include "fusion/scans.hpp"

#include <limits>

namespace tilery::compiler {
namespace {

/// What `op` leaves unchanged, among the values that the chip holds in this type.
double identity(ReduceOp op, DType dtype) {
  if (op == ReduceOp::sum) return 0;
  const bool lowest = op == ReduceOp::max;
  if (is_float(dtype)) return (lowest ? -1 : 1) * std::numeric_limits<double>::infinity();
  if (dtype == DType::boolean) return lowest ? 0 : 1;
  if (dtype == DType::uint8) return lowest ? 0 : 255;
  const int64_t limit = int64_t{1} << (8 * arch::element_bytes(chip_type(dtype)) - 1);
  return static_cast<double>(lowest ? -limit : limit - 1);
}

Value add_scan(Graph& graph, const ir::Scan& scan, Value value) {
  const TensorType type = graph.type(value);
  const MapOp op = scan.op == ReduceOp::sum   ? MapOp::add
                   : scan.op == ReduceOp::max ? MapOp::max
                                              : MapOp::min;
  if (is_float(type.dtype)) value = graph.cast(value, DType::fp32);
  std::vector<AffineIndex> index(type.rank(), {0, std::vector<int64_t>(type.rank())});
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis].steps[axis] = 1;
  for (int64_t distance = 1; distance < type.shape[scan.axis]; distance *= 2) {
    index[scan.axis].offset = -distance;
    const Value earlier = graph.view(value, type.shape, index, identity(scan.op, type.dtype));
    value = graph.map(op, {earlier, value});
  }
  return graph.cast(value, type.dtype);
}

}  // namespace

Graph expand_scans(const Graph& graph) {
  Graph result;
  std::vector<Value> placed;
  for (ir::Node node : graph.nodes()) {
    for (Value& operand : node.operands) operand = placed[operand.id];
    result.set_source(node.source);
    const auto* scan = std::get_if<ir::Scan>(&node.primitive);
    placed.push_back(scan != nullptr ? add_scan(result, *scan, node.operands[0])
                                     : result.append(node));
  }
  for (const auto& [name, value] : graph.outputs()) result.output(name, placed[value.id]);
  return result;
}

}  // namespace tilery::compiler
