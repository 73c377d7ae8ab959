#include "expand/ragged.hpp"

#include <algorithm>
#include <cmath>

#include "expand/rewrites.hpp"
#include "graph/queries.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// A block holds a group of this many standard deviations over the mean.
constexpr double kDeviations = 3;

/// A matrix is read once for each block. So a block holds a usual group whole, and enough of a
/// larger one to hide that reading, as far as a core has room for its sums.
int64_t block_rows(const Segments& segments, const arch::ChipSpec& chip) {
  const auto& matrix = chip.core.matrix;
  const int64_t columns = matrix.count * matrix.columns;
  // Two slots of sums, two passes wide. The scratchpad holds as many results, and the operands.
  const int64_t room = std::min(chip.core.accumulators.size, chip.core.scratchpad.size / 4);
  const int64_t most = std::max<int64_t>(room / (columns * 2 * 2 * 4), 1);
  const double mean = segments.expected_rows() / static_cast<double>(segments.groups);
  const double ridge = chip.peak_flops(arch::Type::bf16) / chip.memory_bandwidth();
  const auto usual = static_cast<int64_t>(mean + kDeviations * std::sqrt(mean)) + 1;
  const int64_t wanted = std::max(arch::ceil_div(usual, arch::ceil_div(usual, most)),
                                  std::max(matrix.rows, static_cast<int64_t>(ridge)));
  return std::min({wanted, most, segments.rows / segments.choices});
}

}  // namespace

int64_t choices_of(const Graph& graph, Value ends, int64_t rows) {
  const int64_t groups = graph.type(ends).shape[0];
  for (std::set<int, std::greater<>> open = {ends.id}; groups > 0 && !open.empty();) {
    const ir::Node& node = graph.nodes()[open.extract(open.begin()).value()];
    if (const auto* sort = std::get_if<ir::Sort>(&node.primitive)) {
      const int64_t tokens = node.type.elements() / groups;
      if (node.type.shape[sort->axis] == groups && rows > 0 && rows < node.type.elements() &&
          rows % tokens == 0)
        return rows / tokens;
    }
    if (is_product(node)) continue;
    for (const Value operand : node.operands) open.insert(operand.id);
  }
  return 1;
}

Value RaggedExpander::add(Value value, ir::Node node) {
  if (graph_.type(node.operands[1]).elements() == 0 || node.type.elements() == 0) {
    return graph_.constant(0, node.type);
  }
  const Value ends = node.operands[2];
  const auto given = std::get<ir::RaggedContract>(node.primitive);
  Segments segments{.rows = node.type.shape[0],
                    .groups = graph_.type(node.operands[1]).shape[0],
                    .choices = given.choices,
                    .all_groups = given.all_groups,
                    .parts = given.parts};
  if (segments.groups == 1 && segments.all_groups > 0) {
    // Few of the rows are this chip's, so it needs a table, and that needs an axis of groups.
    Shape twice = graph_.type(node.operands[1]).shape;
    twice[0] = segments.groups = 2;
    node.operands[1] = graph_.broadcast(node.operands[1], twice);
    const TensorType three{DType::int32, {3}};
    const Value is_last = map_with(graph_, MapOp::eq, graph_.iota(0, three), 2);
    node.operands[2] = graph_.map(MapOp::select, {is_last, graph_.view(ends, {3}, {{1, {0}}}),
                                                  graph_.view(ends, {3}, {{0, {0}}})});
  }
  if (segments.rows == 1 || segments.groups == 1) return add_plain(node);
  const auto [entry, is_new] = tables_.try_emplace({ends.id, segments.rows});
  Table& table = entry->second;
  if (is_new) {
    if (segments.choices == 0) {
      segments.choices =
          choices_of(original_, original_.nodes()[value.id].operands[2], segments.rows);
    }
    segments.block = block_rows(segments, draft_.chip);
    table = add_table(node.operands[2], segments);
  }
  node.primitive = table.primitive;
  if (segments.all_groups > 0) {
    node.operands[2] = graph_.view(node.operands[2], {segments.groups}, {{0, {1}}});
  }
  node.operands.insert(node.operands.begin() + 2, table.blocks);
  return only_first_rows(add_product(draft_, std::move(node)), table.grouped_rows);
}

Value RaggedExpander::add_plain(const ir::Node& node) {
  const Value ends = node.operands[2];
  const TensorType type = graph_.type(ends);
  const Shape shape = graph_.type(node.operands[1]).shape;
  Value matrix = node.operands[1];
  if (shape[0] == 1) {
    matrix = graph_.reshape(matrix, {shape[1], shape[2]});
  } else {
    const Value last = graph_.constant(static_cast<double>(shape[0] - 1), type);
    const Value is_empty = map_with(graph_, MapOp::le, ends, 0);
    const Value groups = graph_.map(MapOp::select, {is_empty, last, graph_.iota(0, type)});
    const Value group = graph_.reduce(ReduceOp::min, groups, {0});
    const TensorType one{graph_.type(matrix).dtype, {shape[1], shape[2]}};
    matrix = add_gather(draft_, {ir::Gather{}, {matrix, group}, one, node.source});
  }
  const Value count = graph_.reduce(ReduceOp::max, ends, {0});
  const Value product = add_product(
      draft_, {ir::Contract{"mk", "kn", "mn"}, {node.operands[0], matrix}, node.type, node.source});
  return only_first_rows(product, count);
}

// Three small kernels, each a masked reduction over the groups, where scans would take a dozen.
RaggedExpander::Table RaggedExpander::add_table(Value ends, const Segments& segments) {
  const int64_t block = segments.block;
  const TensorType pairs{DType::int32, {segments.groups + 2, segments.groups + 1}};
  const Value is_earlier = graph_.map(MapOp::lt, {graph_.iota(1, pairs), graph_.iota(0, pairs)});
  const Value all_ends = along_last(ends, pairs.shape, 0, static_cast<double>(segments.rows));
  const Value starts = reduce_where(ReduceOp::max, is_earlier,
                                    map_with(graph_, MapOp::min, all_ends, segments.rows));
  const auto differences = [&](Value sums, const Shape& shape) {
    return graph_.map(MapOp::sub, {along_last(sums, shape, 1), along_last(sums, shape)});
  };
  const Value padded = map_with(graph_, MapOp::add, differences(starts, pairs.shape), block - 1);
  const Value first_blocks =
      reduce_where(ReduceOp::sum, is_earlier, map_with(graph_, MapOp::div, padded, block));

  const TensorType type{DType::int32,
                        {segments.max_blocks() + 1, Segments::kFields, segments.groups + 1}};
  const Value entry = graph_.iota(0, type);
  const Value number = map_with(graph_, MapOp::sub, entry, 1);
  const Value place = graph_.map(MapOp::sub, {number, along_last(first_blocks, type.shape)});
  const Value row = graph_.map(
      MapOp::add, {map_with(graph_, MapOp::mul, place, block), along_last(starts, type.shape)});
  const Value left = graph_.map(MapOp::sub, {along_last(starts, type.shape, 1), row});
  const auto if_field = [&](Segments::Field field, Value own, Value otherwise) {
    const Value is_own = map_with(graph_, MapOp::eq, graph_.iota(1, type), field);
    return graph_.map(MapOp::select, {is_own, own, otherwise});
  };
  const Value fields =
      if_field(Segments::kGroup, graph_.iota(2, type),
               if_field(Segments::kFirstRow, row, map_with(graph_, MapOp::min, left, block)));
  const Value count = differences(first_blocks, type.shape);
  const Value is_header = map_with(graph_, MapOp::eq, entry, 0);
  const Value owns =
      graph_.map(MapOp::bit_and, {graph_.map(MapOp::le, {graph_.constant(0, type), place}),
                                  graph_.map(MapOp::lt, {place, count})});
  return {reduce_where(ReduceOp::sum, graph_.map(MapOp::bit_or, {is_header, owns}),
                       graph_.map(MapOp::select, {is_header, count, fields})),
          graph_.view(starts, {}, {{segments.groups, {}}}),
          {.block = block,
           .choices = segments.choices,
           .all_groups = segments.all_groups,
           .parts = segments.parts}};
}

Value RaggedExpander::only_first_rows(Value product, Value count) {
  const TensorType type = graph_.type(product);
  const Value row = graph_.iota(0, {DType::int32, type.shape});
  const Value has_group = graph_.map(MapOp::lt, {row, graph_.broadcast(count, type.shape)});
  return graph_.map(MapOp::select, {has_group, product, graph_.constant(0, type)});
}

Value RaggedExpander::along_last(Value vector, const Shape& shape, int64_t offset, double fill) {
  AffineIndex index{offset, Shape(shape.size())};
  index.steps.back() = 1;
  return graph_.view(vector, shape, {index}, fill);
}

Value RaggedExpander::reduce_where(ReduceOp op, Value counts, Value terms) {
  const TensorType type = graph_.type(terms);
  const Value kept = graph_.map(MapOp::select, {counts, terms, graph_.constant(0, type)});
  return draft_.store(graph_.reduce(op, kept, {type.rank() - 1}));
}

}  // namespace tilery::compiler
