#include "expand/top_k.hpp"

#include <bit>
#include <cmath>

#include "expand/rewrites.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {

Value add_top_flags(Graph& graph, const ir::Sort& sort, Value keys, int64_t count) {
  const TensorType type{DType::int32, graph.type(keys).shape};
  if (count == type.shape.back()) return graph.constant(1, {DType::boolean, type.shape});
  std::vector<AffineIndex> index = identity_index(type.shape.size());
  index.back() = {count - 1, Shape(type.shape.size())};
  const Value last = graph.view(graph.sort(keys, sort.axis, sort.descending), type.shape, index);
  const Value place = graph.iota(sort.axis, type);
  const Value key = sort_keys(graph, sort, keys);
  const Value if_last =
      graph.map(MapOp::select, {graph.map(MapOp::eq, {place, last}), key, graph.constant(0, type)});
  index.pop_back();
  const Value last_key =
      graph.view(graph.reduce(ReduceOp::sum, if_last, {sort.axis}), type.shape, index);
  return graph.map(MapOp::bit_not, {goes_before(graph, last_key, last, key, place)});
}

// Flag i lies where the running count first exceeds i. That is searched for among the ends of
// blocks, and then within one block, so that no single element is moved by index.
Value add_flag_positions(Graph& graph, Value flags, int64_t count) {
  Shape shape = graph.type(flags).shape;
  const int64_t length = shape.back();
  const int64_t rows = graph.type(flags).elements() / length;
  const auto size =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::sqrt(length) / 4)));
  const int64_t blocks = arch::ceil_div(length, size);
  Value counts = graph.reshape(graph.cast(flags, DType::int32), {rows, length});
  counts = graph.view(graph.scan(ReduceOp::sum, counts, 1), {rows, blocks * size},
                      identity_index(2), static_cast<double>(count));
  counts = graph.reshape(counts, {rows * blocks, size});
  const auto passed = [&](Value tested, int64_t flag_axis) {
    const Value is_passed =
        graph.map(MapOp::le, {tested, graph.iota(flag_axis, graph.type(tested))});
    return graph.reduce(ReduceOp::sum, graph.cast(is_passed, DType::int32), {3 - flag_axis});
  };

  const Value ends =
      graph.view(counts, {rows, blocks, count}, {{0, {blocks, 1, 0}}, {size - 1, {0, 0, 0}}});
  const Value block = passed(ends, 2);
  const Value first = map_with(graph, MapOp::mul, graph.iota(0, graph.type(block)), blocks);
  const Value within = passed(graph.gather(counts, graph.map(MapOp::add, {first, block})), 1);
  shape.back() = count;
  return graph.reshape(graph.map(MapOp::add, {map_with(graph, MapOp::mul, block, size), within}),
                       shape);
}

}  // namespace tilery::compiler
