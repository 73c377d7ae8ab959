#include <limits>

#include "expand/rewrites.hpp"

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

}  // namespace

Value add_scan(Graph& graph, const ir::Scan& scan, Value value) {
  const TensorType type = graph.type(value);
  const MapOp op = scan.op == ReduceOp::sum   ? MapOp::add
                   : scan.op == ReduceOp::max ? MapOp::max
                                              : MapOp::min;
  if (is_float(type.dtype)) value = graph.cast(value, DType::fp32);
  std::vector<AffineIndex> index = identity_index(type.shape.size());
  for (int64_t distance = 1; distance < type.shape[scan.axis]; distance *= 2) {
    index[scan.axis].offset = -distance;
    const Value earlier = graph.view(value, type.shape, index, identity(scan.op, type.dtype));
    value = graph.map(op, {earlier, value});
  }
  return graph.cast(value, type.dtype);
}

}  // namespace tilery::compiler
