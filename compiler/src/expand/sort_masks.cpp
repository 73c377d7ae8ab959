// Masks that a scatter makes of a top-k's positions, as in sparse attention and top-k sampling.
#include <algorithm>
#include <numeric>
#include <set>

#include "expand/candidates.hpp"
#include "expand/rewrites.hpp"
#include "expand/top_k.hpp"
#include "graph/copying.hpp"
#include "graph/queries.hpp"
#include "graph/row_indices.hpp"
#include "kernel/uses.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

// Fewer places are selected one by one in as little time.
constexpr int64_t kMinPlaces = 16;
// Attention reads only the keys that a scatter's indices name, if they are at most a third of the
// keys and the queries are few. Such a scatter stays.
constexpr int64_t kSparseShare = 3;
constexpr int64_t kManyQueries = 128;

struct TopMask {
  Value sort;
  Value top;            ///< its first places
  std::set<int> chain;  ///< the nodes from those to the scatter's indices
  Value scatter;
};

/// If all that the sort leads to, element by element, is the indices of one scatter of a constant.
std::optional<TopMask> as_top_mask(const Graph& graph, const std::vector<Use>& uses, Value sort) {
  const std::vector<ir::Node>& nodes = graph.nodes();
  const std::vector<Value> results = results_of(graph);
  const Shape& shape = graph.type(sort).shape;
  if (!uses[sort.id].is_live ||
      std::get<ir::Sort>(nodes[sort.id].primitive).axis + 1 != std::ssize(shape) ||
      shape.back() <= kLongestCounted || std::ranges::count(results, sort) > 0) {
    return std::nullopt;
  }
  TopMask mask{.sort = sort, .top = sort};
  const std::vector<int>& users = uses[sort.id].users;
  if (const auto* view = std::get_if<ir::View>(&nodes[users[0]].primitive)) {
    mask.top = {users[0]};
    const Shape& own = graph.type(mask.top).shape;
    if (users.size() > 1 || view->index != identity_index(shape.size()) ||
        own.back() > shape.back() || !std::equal(own.begin(), own.end() - 1, shape.begin())) {
      return std::nullopt;
    }
  }
  const TensorType& type = graph.type(mask.top);
  if (type.shape.back() < kMinPlaces || type.elements() == 0) return std::nullopt;

  mask.chain = {mask.top.id};
  for (auto id = mask.chain.begin(); id != mask.chain.end(); ++id) {
    if (std::ranges::count(results, Value{*id}) > 0) return std::nullopt;
    for (const int user : uses[*id].users) {
      const ir::Node& node = nodes[user];
      const bool only_indexes = is<ir::Gather, ir::Scatter>(node) && node.operands[0].id != *id &&
                                graph.type(node.operands[0]).rank() == 1;
      if (is<ir::Map, ir::Reshape>(node) || (only_indexes && is<ir::Gather>(node))) {
        mask.chain.insert(user);
      } else if (only_indexes && mask.scatter == Value{} && constant_of(graph, node.operands[2]) &&
                 std::get<ir::Scatter>(node.primitive).op == ScatterOp::set) {
        mask.scatter = {user};
      } else {
        return std::nullopt;
      }
    }
  }
  const TensorType& target = graph.type(mask.scatter);
  const bool fits =
      target.elements() > 0 && target.elements() <= kLargestIndex &&
      graph.type(nodes[mask.scatter.id].operands[1]).shape.back() == type.shape.back();
  return fits ? std::optional(mask) : std::nullopt;
}

class MaskWriter {
 public:
  MaskWriter(const Graph& from, const std::vector<Value>& placed, Graph& to, const TopMask& mask)
      : from_(from),
        placed_(placed),
        to_(to),
        mask_(mask),
        scatter_(from.nodes()[mask.scatter.id]),
        shape_(from.type(mask.sort).shape),
        count_(from.type(mask.top).shape.back()),
        chosen_(add_top_flags(to, std::get<ir::Sort>(from.nodes()[mask.sort.id].primitive),
                              placed[from.nodes()[mask.sort.id].operands[0].id], count_)),
        candidates_(from, placed, to, mask.top, chosen_) {}

  /// The scatter's result. Nothing if it may depend on the order of the places.
  std::optional<Value> write() {
    const std::optional<RowIndices> rows =
        as_row_indices(from_, scatter_.operands[1], scatter_.type.elements());
    if (!rows || !rows->positions) return std::nullopt;
    const std::optional<Candidates::Cases> cases = candidates_.evaluate(*rows->positions);
    if (!cases) return std::nullopt;
    const bool has_many_queries = shape_.size() > 2 && shape_[shape_.size() - 2] >= kManyQueries;
    const int64_t extra_moves = candidates_.extra_lookups() + to_.type(cases->yes).elements() +
                                (cases->test ? to_.type(cases->no).elements() : 0) -
                                from_.type(mask_.top).elements();
    if (extra_moves > 0 || (kSparseShare * count_ <= shape_.back() && !has_many_queries))
      return unordered();

    Value hits = marks(cases->yes, cases->test, true, rows->stride);
    if (cases->test)
      hits = to_.map(MapOp::bit_or, {hits, marks(cases->no, cases->test, false, rows->stride)});
    const TensorType type{scatter_.type.dtype, to_.type(hits).shape};
    const Value fill = to_.constant(present(constant_of(from_, scatter_.operands[2])), type);
    const Value target = to_.reshape(placed_[scatter_.operands[0].id], type.shape);
    const Value mask = to_.map(MapOp::select, {hits, fill, target});
    // Nothing is fused through a gather, so attention reads the mask, and does not make it again
    // for each head.
    return to_.gather(to_.reshape(mask, {1, type.elements()}), to_.constant(0, {DType::int32, {}}));
  }

 private:
  /// The same scatter, of the chosen positions in rising order.
  Value unordered() {
    std::vector<Value> own = placed_;
    for (const int id : mask_.chain) {
      own[id] = id == mask_.top.id ? add_flag_positions(to_, chosen_, count_)
                                   : append_with(to_, from_.nodes()[id], own);
    }
    return append_with(to_, scatter_, own);
  }

  /// True at the `positions` of one side's candidates, in rows of `width`. Rows that have the same
  /// positions lie side by side, so that one index moves a flag of each.
  Value marks(Value positions, std::optional<Value> test, bool side, int64_t width) {
    Value flags = candidates_.flags(test, side);
    Shape shape = shape_;
    shape.back() = width;
    if (candidates_.is_position(positions) && width >= shape_.back()) {
      return to_.view(flags, shape, identity_index(shape.size()));
    }
    const Shape own = to_.type(positions).shape;
    const int64_t last = std::ssize(own) - 1;
    const int64_t groups = to_.type(positions).elements() / own.back();
    if (own.back() == 1) {
      Shape one = shape_;
      one.back() = 1;
      flags = to_.reshape(to_.reduce(ReduceOp::max, flags, {last}), one);
      // One position is found by comparing. The gather faults if it is outside, as a scatter would.
      const Value place = to_.gather(to_.iota(0, {DType::int32, {width}}),
                                     candidates_.guarded(positions, test, side, 0));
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

    positions = to_.reshape(candidates_.guarded(positions, test, side, 0), {groups, own.back()});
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
  Candidates candidates_;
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
