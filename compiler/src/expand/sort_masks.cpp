// Masks that a scatter makes of a top-k's positions, as in sparse attention and top-k sampling.
#include <algorithm>
#include <numeric>

#include "expand/candidates.hpp"
#include "expand/rewrites.hpp"
#include "expand/top_k.hpp"
#include "expand/top_mask.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "graph/row_indices.hpp"
#include "kernel/uses.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

// Attention reads only the keys that a scatter's indices name, if they are at most a third of the
// keys and the queries are few. Such a scatter stays.
constexpr int64_t kSparseShare = 3;
constexpr int64_t kManyQueries = 128;

class MaskWriter {
 public:
  MaskWriter(const Graph& from, const std::vector<Value>& placed, Graph& to, const TopMask& mask)
      : from_(from),
        placed_(placed),
        to_(to),
        mask_(mask),
        scatter_(from.nodes()[mask.scatter.id]),
        shape_(from.type(mask.sort).shape),
        count_(from.type(mask.chain.top).shape.back()),
        chosen_(add_top_flags(to, std::get<ir::Sort>(from.nodes()[mask.sort.id].primitive),
                              placed[from.nodes()[mask.sort.id].operands[0].id], count_)) {}

  /// The scatter's result. Nothing if it may depend on the order of the places.
  std::optional<Value> write() {
    const std::optional<RowIndices> rows =
        as_row_indices(from_, scatter_.operands[1], scatter_.type.elements());
    if (!rows || !rows->positions) return std::nullopt;
    std::vector<Candidates> parts = candidates();
    std::vector<Candidates::Cases> positions;
    int64_t extra_moves = -from_.type(scatter_.operands[1]).elements();
    for (Candidates& part : parts) {
      const std::optional<Candidates::Cases> cases = part.evaluate(*rows->positions);
      if (!cases) return std::nullopt;
      positions.push_back(*cases);
      extra_moves += part.extra_lookups() + to_.type(cases->yes).elements() +
                     (cases->test ? to_.type(cases->no).elements() : 0);
    }
    const bool has_many_queries = shape_.size() > 2 && shape_[shape_.size() - 2] >= kManyQueries;
    if (extra_moves > 0 || (kSparseShare * count_ <= shape_.back() && !has_many_queries))
      return unordered();

    Value hits;
    const auto mark = [&](const Candidates::Marks& marks) {
      const Value more = hits_of(marks, rows->stride);
      hits = hits == Value{} ? more : to_.map(MapOp::bit_or, {hits, more});
    };
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto [yes, test, no] = positions[i];
      mark(parts[i].marks(yes, test, true));
      if (test) mark(parts[i].marks(no, test, false));
    }
    const TensorType type{scatter_.type.dtype, to_.type(hits).shape};
    const Value fill = to_.constant(present(constant_of(from_, scatter_.operands[2])), type);
    const Value target = to_.reshape(placed_[scatter_.operands[0].id], type.shape);
    const Value mask = to_.map(MapOp::select, {hits, fill, target});
    // Nothing is fused through a gather, so attention reads the mask, and does not make it again
    // for each head.
    return to_.gather(to_.reshape(mask, {1, type.elements()}), to_.constant(0, {DType::int32, {}}));
  }

 private:
  /// The top-k's, and then those of each stretch of other places.
  std::vector<Candidates> candidates() {
    std::vector<Candidates> parts;
    parts.emplace_back(from_, placed_, to_, mask_.chain, chosen_);
    for (const int join : mask_.joins) {
      const ir::Node& node = from_.nodes()[join];
      const auto add = [&](Value values) {
        parts.emplace_back(from_, placed_, to_, mask_.chain, Value{join}, values);
      };
      if (const auto* padding = std::get_if<ir::View>(&node.primitive)) {
        add(to_.constant(padding->fill, {node.type.dtype, Shape(shape_.size(), 1)}));
      }
      for (const Value part : node.operands) {
        if (part == mask_.chain.passed.at(join) || from_.type(part).elements() == 0) continue;
        Shape shape = shape_;
        shape.back() = from_.type(part).shape.back();
        add(to_.reshape(placed_[part.id], shape));
      }
    }
    return parts;
  }

  /// The same scatter, of the chosen positions in rising order.
  Value unordered() {
    std::vector<Value> own = placed_;
    for (const int id : mask_.nodes) {
      own[id] = id == mask_.chain.top.id ? add_flag_positions(to_, chosen_, count_)
                                         : append_with(to_, from_.nodes()[id], own);
    }
    return append_with(to_, scatter_, own);
  }

  /// True at the positions that are flagged, in rows of `width`. Rows that have the same
  /// positions lie side by side, so that one index moves a flag of each.
  Value hits_of(const Candidates::Marks& marks, int64_t width) {
    auto [positions, flags, are_keys] = marks;
    Shape shape = shape_;
    shape.back() = width;
    if (are_keys && width >= shape_.back()) {
      return to_.view(flags, shape, identity_index(shape.size()));
    }
    const Shape own = to_.type(positions).shape;
    const int64_t last = std::ssize(own) - 1;
    const int64_t groups = to_.type(positions).elements() / own.back();
    if (own.back() == 1) {
      // One position is found by comparing. The gather faults if it is outside, as a scatter would.
      const Value place = to_.gather(to_.iota(0, {DType::int32, {width}}), positions);
      const Value is_there =
          to_.map(MapOp::eq, {to_.iota(last, {DType::int32, shape}), to_.broadcast(place, shape)});
      return to_.map(MapOp::bit_and, {is_there, to_.broadcast(flags, shape)});
    }
    Shape order(own.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_partition(order,
                                  [&](int64_t axis) { return own[axis] > 1 || axis == last; });
    Shape turned;
    Shape back(order.size());
    for (const int64_t axis : order) {
      back[axis] = std::ssize(turned);
      turned.push_back(shape[axis]);
    }

    positions = to_.reshape(positions, {groups, own.back()});
    const TensorType type = to_.type(positions);
    const Value is_inside =
        to_.map(MapOp::bit_and, {to_.map(MapOp::le, {to_.constant(0, type), positions}),
                                 map_with(to_, MapOp::lt, positions, width)});
    const Value places =
        to_.map(MapOp::add, {map_with(to_, MapOp::mul, to_.iota(0, type), width), positions});
    const int64_t sharers = scatter_.type.elements() / width / groups;
    const Value counts =
        to_.scatter(ScatterOp::add, to_.constant(0, {DType::int32, {groups * width, sharers}}),
                    to_.map(MapOp::select, {is_inside, places, to_.constant(-1, type)}),
                    to_.reshape(to_.cast(to_.permute(flags, order), DType::int32),
                                {groups, own.back(), sharers}));
    return to_.permute(to_.reshape(map_with(to_, MapOp::ne, counts, 0), turned), back);
  }

  const Graph& from_;
  const std::vector<Value>& placed_;
  Graph& to_;
  const TopMask& mask_;
  const ir::Node& scatter_;
  Shape shape_;  // of the keys
  int64_t count_;
  Value chosen_;
};

}  // namespace

std::optional<Graph> unsort_masks(const Graph& graph) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const std::vector<Use> uses = find_uses(graph, {}, {});
  std::map<int, TopMask> masks;  // by their scatters
  for (int id = 0; id < std::ssize(nodes); ++id) {
    if (!is<ir::Sort>(nodes[id])) continue;
    if (const std::optional<TopMask> mask = as_top_mask(graph, uses, {id}))
      masks.emplace(mask->scatter.id, *mask);
  }
  if (masks.empty()) return std::nullopt;

  Graph result;
  std::vector<Value> placed;
  for (const ir::Node& node : nodes) {
    std::optional<Value> own;
    if (const auto mask = masks.find(static_cast<int>(placed.size())); mask != masks.end()) {
      result.set_source(nodes[mask->second.sort.id].source);
      own = MaskWriter(graph, placed, result, mask->second).write();
    }
    placed.push_back(own ? *own : append_with(result, node, placed));
  }
  give_results(graph, placed, result);
  return result;
}

}  // namespace tilery::compiler
