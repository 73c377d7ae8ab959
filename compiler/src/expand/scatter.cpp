// The store engine adds only fp32 and int32, and does not check for overflow.
#include <algorithm>
#include <bit>

#include "expand/rewrites.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

/// Adds digits short enough that their sums cannot wrap, and joins them in checked arithmetic.
Value add_by_digits(Graph& graph, Value target, Value indices, Value updates) {
  const auto count = static_cast<uint64_t>(graph.type(indices).elements());
  const int width = std::min(16, 30 - static_cast<int>(std::bit_width(count)));
  if (width < 1) throw Error("a scatter that adds int64 takes fewer than 2^29 indices on the chip");
  const int64_t mask = (int64_t{1} << width) - 1;
  Value carry = graph.constant(0, {DType::int32, graph.type(target).shape});
  Value low_digits = carry;
  for (int shift = 0;; shift += width) {
    const bool is_top = shift + width >= 32;
    const auto digit = [&](Value value) {
      value = map_with(graph, MapOp::shift_right, graph.cast(value, DType::int32), shift);
      return is_top ? value : map_with(graph, MapOp::bit_and, value, mask);
    };
    const Value start = digit(target);
    const Value sum = graph.map(
        MapOp::add, {graph.scatter(ScatterOp::add, start, indices, digit(updates)), carry});
    if (is_top) {
      const Value top = map_with(graph, MapOp::shift_left, graph.cast(sum, DType::int64), shift);
      return graph.map(MapOp::bit_or, {top, graph.cast(low_digits, DType::int64)});
    }
    const Value kept = map_with(graph, MapOp::bit_and, sum, mask);
    low_digits =
        graph.map(MapOp::bit_or, {low_digits, map_with(graph, MapOp::shift_left, kept, shift)});
    carry = map_with(graph, MapOp::shift_right, sum, width);
  }
}

}  // namespace

Value add_adding_scatter(Graph& graph, Value target, Value indices, Value updates) {
  const DType dtype = graph.type(target).dtype;
  if (dtype == DType::int64) return add_by_digits(graph, target, indices, updates);
  const DType wide = is_float(dtype) ? DType::fp32 : DType::int32;
  if (dtype == wide) return graph.scatter(ScatterOp::add, target, indices, updates);
  const Value start = graph.cast(target, wide);
  return graph.cast(graph.scatter(ScatterOp::add, start, indices, graph.cast(updates, wide)),
                    dtype);
}

}  // namespace tilery::compiler
