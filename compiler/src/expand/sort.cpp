// Each method sorts each column of an int32 matrix upwards, and give the positions.
#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <span>

#include "expand/rewrites.hpp"
#include "graph/queries.hpp"
#include "kernel/access.hpp"

namespace tilery::compiler {
namespace {

// Counting is two kernels of quadratic work; the network is about log2(length)^2 of linear work.
constexpr int64_t kLongestCounted = 256;
constexpr int32_t kGreatest = std::numeric_limits<int32_t>::max();

/// Integers that compare as the keys sort.
Value as_integers(Graph& graph, Value keys) {
  if (!is_float(graph.type(keys).dtype)) return graph.cast(keys, DType::int32);
  constexpr int64_t kInfinity = 0x7f800000;
  const Value bits = graph.bitcast(graph.cast(keys, DType::fp32), DType::int32);
  const Value magnitude = map_with(graph, MapOp::bit_and, bits, kGreatest);
  // As int32, the patterns from -0 to minus infinity are the least, and below every NaN.
  const Value is_negative = map_with(graph, MapOp::le, bits, kInfinity - kGreatest - 1);
  const Value negated = graph.map(MapOp::neg, {magnitude});
  return graph.map(MapOp::select,
                   {is_negative, negated, map_with(graph, MapOp::min, magnitude, kInfinity + 1)});
}

class Sorter {
 public:
  Sorter(Expansion& expansion, int64_t length, int64_t columns)
      : graph_(expansion.graph), stored_(expansion.stored), length_(length), columns_(columns) {}

  /// A key's rank is the number of keys that go before it.
  Value by_counting(Value keys) {
    const TensorType pairs{DType::int32, {length_, length_, columns_}};
    const auto along = [&](Value value, int64_t axis) {
      return graph_.view(value, pairs.shape, {{0, {1 - axis, axis, 0}}, {0, {0, 0, 1}}});
    };
    const Value own_place = graph_.iota(0, pairs);
    const Value other_place = graph_.iota(1, pairs);
    const Value own = along(store(keys), 0);
    const Value before = goes_before(along(keys, 1), other_place, own, own_place);
    const Value ranks = store(graph_.reduce(ReduceOp::sum, graph_.cast(before, DType::int32), {1}));
    const Value is_here = graph_.map(MapOp::eq, {along(ranks, 1), own_place});
    const Value found =
        graph_.map(MapOp::select, {is_here, other_place, graph_.constant(0, pairs)});
    return graph_.reduce(ReduceOp::sum, found, {1});
  }

  /// Only the first `count` places, each the least key that goes after the one before.
  Value by_selection(Value keys, int64_t count) {
    const TensorType type = graph_.type(store(keys));
    const Value place = graph_.iota(0, type);
    const Value none = graph_.constant(kGreatest, type);
    const auto least = [&](Value counts, Value of) {
      return store(
          graph_.reduce(ReduceOp::min, graph_.map(MapOp::select, {counts, of, none}), {0}));
    };
    const auto each = [&](Value value) { return graph_.broadcast(value, type.shape); };
    Value key = graph_.constant(-1.0 - kGreatest, {DType::int32, {columns_}});
    Value found = graph_.constant(-1, {DType::int32, {columns_}});
    std::vector<Value> rows;
    while (std::ssize(rows) < count) {
      // Each kernel compares for itself, which is quicker than storing the answers.
      const auto is_left = [&, last = key] {
        return goes_before(each(last), each(found), keys, place);
      };
      key = least(is_left(), keys);
      found = least(
          graph_.map(MapOp::bit_and, {is_left(), graph_.map(MapOp::eq, {keys, each(key)})}), place);
      rows.push_back(graph_.reshape(found, {1, columns_}));
    }
    return graph_.view(graph_.concatenate(rows, 0), type.shape, identity_index(2));
  }

  /// A bitonic network. Most of its steps pair near neighbours, so wire `i` is kept in the row
  /// whose number is `i` with its bits reversed: then most steps move long runs.
  Value by_network(Value keys) {
    const int bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(length_ - 1)));
    const Shape padded = {int64_t{1} << bits, columns_};
    keys = store(graph_.view(keys, padded, identity_index(2), kGreatest));
    Value places = store(graph_.iota(0, {DType::int32, padded}));
    for (int merge = bits - 1; merge >= 0; --merge) {
      for (int bit = merge; bit < bits; ++bit) exchange(keys, places, bit, merge - 1);
    }
    return graph_.gather(graph_.reshape(places, padded), reversed_positions(bits));
  }

 private:
  Value store(Value value) {
    stored_.insert(value.id);
    return value;
  }

  Value goes_before(Value key, Value place, Value other_key, Value other_place) {
    return graph_.map(MapOp::select, {graph_.map(MapOp::eq, {key, other_key}),
                                      graph_.map(MapOp::lt, {place, other_place}),
                                      graph_.map(MapOp::lt, {key, other_key})});
  }

  /// Orders each two rows whose numbers differ in `bit`: downwards where `direction_bit`, a lower
  /// one, is set, and otherwise or if it is -1 upwards.
  void exchange(Value& keys, Value& places, int bit, int direction_bit) {
    const int64_t rows = graph_.type(keys).elements() / columns_;
    const TensorType type{DType::int32, {rows >> (bit + 1), 2, int64_t{1} << bit, columns_}};
    std::vector<AffineIndex> flipped = identity_index(4);
    flipped[1] = {1, {0, -1, 0, 0}};
    const auto takes_later = [&] {
      Value side = graph_.iota(1, type);
      if (direction_bit >= 0) {
        const Value row = map_with(graph_, MapOp::shift_right, graph_.iota(2, type), direction_bit);
        side = graph_.map(MapOp::bit_xor, {side, map_with(graph_, MapOp::bit_and, row, 1)});
      }
      return graph_.cast(side, DType::boolean);
    }();
    const Value key = graph_.reshape(keys, type.shape);
    const Value place = graph_.reshape(places, type.shape);
    const Value other_key = graph_.view(key, type.shape, flipped);
    const Value other_place = graph_.view(place, type.shape, flipped);
    const Value swaps =
        graph_.map(MapOp::eq, {goes_before(key, place, other_key, other_place), takes_later});
    places = store(graph_.map(MapOp::select, {swaps, other_place, place}));
    keys = store(graph_.map(MapOp::select, {takes_later, graph_.map(MapOp::max, {key, other_key}),
                                            graph_.map(MapOp::min, {key, other_key})}));
  }

  Value reversed_positions(int bits) {
    const TensorType type{DType::int32, {length_}};
    const Value position = graph_.iota(0, type);
    Value reversed = graph_.constant(0, type);
    for (int bit = 0; bit < bits; ++bit) {
      const Value moved = map_with(graph_, MapOp::shift_right, position, bit);
      const Value digit = map_with(graph_, MapOp::bit_and, moved, 1);
      reversed =
          graph_.map(MapOp::bit_or, {map_with(graph_, MapOp::shift_left, reversed, 1), digit});
    }
    return reversed;
  }

  Graph& graph_;
  std::set<int>& stored_;
  int64_t length_;
  int64_t columns_;
};

}  // namespace

int64_t places_used(const Graph& graph, Value value) {
  const int64_t axis = std::get<ir::Sort>(graph.nodes()[value.id].primitive).axis;
  const int64_t length = graph.type(value).shape[axis];
  if (length <= kLongestCounted || std::ranges::count(results_of(graph), value) > 0) return length;
  int64_t used = 1;
  for (const ir::Node& user : std::span(graph.nodes()).subspan(value.id)) {
    if (user.type.elements() == 0 && !is<ir::Loop>(user)) continue;
    if (std::ranges::count(user.operands, value) == 0) continue;
    const auto* view = std::get_if<ir::View>(&user.primitive);
    if (view == nullptr) return length;
    used = std::max(used, reach(view->index[axis], user.type.shape).second + 1);
  }
  return std::min(used, length);
}

Value add_sort(Expansion& expansion, const ir::Sort& sort, Value keys, int64_t used) {
  Graph& graph = expansion.graph;
  const TensorType type{DType::int32, graph.type(keys).shape};
  const int64_t length = type.shape[sort.axis];
  if (length == 1 || type.elements() == 0) return graph.constant(0, type);

  std::vector<int64_t> to_front(type.shape.size());
  std::iota(to_front.begin(), to_front.end(), 0);
  std::vector<int64_t> back = to_front;
  std::rotate(to_front.begin(), to_front.begin() + sort.axis, to_front.begin() + sort.axis + 1);
  std::rotate(back.begin(), back.begin() + 1, back.begin() + sort.axis + 1);

  keys = as_integers(graph, keys);
  if (sort.descending) keys = graph.map(MapOp::bit_not, {keys});
  keys = graph.permute(keys, to_front);
  const Shape turned = graph.type(keys).shape;
  const int64_t columns = type.elements() / length;
  keys = graph.reshape(keys, {length, columns});
  Sorter sorter(expansion, length, columns);
  // A place takes three kernels to select, and a step of the network two.
  const auto bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length - 1)));
  const Value places = length <= kLongestCounted       ? sorter.by_counting(keys)
                       : used <= bits * (bits + 1) / 4 ? sorter.by_selection(keys, used)
                                                       : sorter.by_network(keys);
  return graph.permute(graph.reshape(places, turned), back);
}

}  // namespace tilery::compiler
