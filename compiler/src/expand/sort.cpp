// Each method sorts each column of an int32 matrix upwards, and gives the positions.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>

#include "expand/rewrites.hpp"
#include "graph/queries.hpp"
#include "kernel/element.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// Comparing each key with more values than this is more work than the network.
constexpr int64_t kMaxBins = 512;
// An earlier place is reached sooner by selecting each before it.
constexpr int64_t kMinBisected = 8;
// So many steps of a bisection fit one kernel, which reads the keys once.
constexpr int kFusedSteps = 8;
// Counting compares the keys with each other key. Selecting one place costs as much as so many of
// those passes, and starting its kernels as much as so many beats of one.
constexpr int64_t kPassesPerPlace = 4;
constexpr int64_t kBeatsPerPlace = 600;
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
    const Value before = goes_before(graph_, along(keys, 1), other_place, own, own_place);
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
        return goes_before(graph_, each(last), each(found), keys, place);
      };
      key = least(is_left(), keys);
      found = least(
          graph_.map(MapOp::bit_and, {is_left(), graph_.map(MapOp::eq, {keys, each(key)})}), place);
      rows.push_back(graph_.reshape(found, {1, columns_}));
    }
    return graph_.view(graph_.concatenate(rows, 0), type.shape, identity_index(2));
  }

  /// Only one place. Its key is found a bit at a time, and then its position among the equal ones.
  Value by_bisection(Value keys, int64_t place) {
    const TensorType type = graph_.type(store(keys));
    const Value key = bisect(-1.0 - kGreatest, 32, place,
                             [&](Value trial) { return graph_.map(MapOp::lt, {keys, trial}); });
    const Value found = bisect(0, bits(), place, [&](Value trial) {
      return goes_before(graph_, keys, graph_.iota(0, type), graph_.broadcast(key, type.shape),
                         trial);
    });
    return graph_.broadcast(found, type.shape);
  }

  /// The ranks of one column of keys from 0 to below `bins`, as in a counting sort. A key is
  /// compared with the others of its block, and looks up how many of the rest go before it.
  Value ranks_by_bins(Value keys, int64_t bins) {
    const auto size = static_cast<int64_t>(
        std::bit_ceil(static_cast<uint64_t>(std::cbrt(static_cast<double>(length_ * bins)))));
    const int64_t blocks = arch::ceil_div(length_, size);
    // The padding goes after every key.
    keys = store(
        graph_.view(keys, {blocks * size}, {{0, {1}}, {0, {0}}}, static_cast<double>(bins - 1)));
    const auto count = [&](Value flags) {
      return store(graph_.reduce(ReduceOp::sum, graph_.cast(flags, DType::int32), {0}));
    };

    const TensorType tests{DType::int32, {size, blocks, bins + 1}};
    const Value below = count(graph_.map(
        MapOp::lt, {graph_.view(keys, tests.shape, {{0, {1, size, 0}}}), graph_.iota(2, tests)}));
    const TensorType terms{DType::int32, {blocks, blocks, bins}};
    const auto below_if = [&](int64_t earlier, int64_t shift) {
      const Value counts =
          graph_.map(MapOp::lt, {graph_.iota(earlier, terms), graph_.iota(1 - earlier, terms)});
      const Value term = graph_.view(below, terms.shape, {{0, {1, 0, 0}}, {shift, {0, 0, 1}}});
      return graph_.map(MapOp::select, {counts, term, graph_.constant(0, terms)});
    };
    const Value elsewhere = count(graph_.map(MapOp::add, {below_if(0, 1), below_if(1, 0)}));

    const TensorType pairs{DType::int32, {size, blocks, size}};
    const Value within = count(goes_before(
        graph_, graph_.view(keys, pairs.shape, {{0, {1, size, 0}}}), graph_.iota(0, pairs),
        graph_.view(keys, pairs.shape, {{0, {0, size, 1}}}), graph_.iota(2, pairs)));
    const TensorType each = graph_.type(within);
    const Value entry =
        graph_.map(MapOp::add, {map_with(graph_, MapOp::mul, graph_.iota(0, each), bins),
                                graph_.reshape(keys, each.shape)});
    const Value ranks = graph_.map(
        MapOp::add, {within, graph_.gather(graph_.reshape(elsewhere, {blocks * bins}), entry)});
    return store(graph_.view(graph_.reshape(ranks, {blocks * size}), {length_}, identity_index(1)));
  }

  /// Of a position.
  [[nodiscard]] int bits() const {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(length_ - 1)));
  }

  /// A bitonic network. Most of its steps pair near neighbours, so wire `i` is kept in the row
  /// whose number is `i` with its bits reversed: then most steps move long runs.
  Value by_network(Value keys) {
    const Shape padded = {int64_t{1} << bits(), columns_};
    keys = store(graph_.view(keys, padded, identity_index(2), kGreatest));
    Value places = store(graph_.iota(0, {DType::int32, padded}));
    for (int merge = bits() - 1; merge >= 0; --merge) {
      for (int bit = merge; bit < bits(); ++bit) exchange(keys, places, bit, merge - 1);
    }
    return graph_.gather(graph_.reshape(places, padded), reversed_positions());
  }

 private:
  Value store(Value value) {
    stored_.insert(value.id);
    return value;
  }

  /// The greatest number of `bits` bits, counted from `start`, that has at most `place` keys
  /// before it. `are_before` says which keys those are, given the number at each.
  Value bisect(double start, int bits, int64_t place, const auto& are_before) {
    Value found = graph_.constant(start, {DType::int32, {columns_}});
    for (int bit = bits - 1; bit >= 0; --bit) {
      const Value trial = map_with(graph_, MapOp::bit_xor, found, int32_t{1} << bit);
      const Value flags = are_before(graph_.broadcast(trial, {length_, columns_}));
      const Value count = graph_.reduce(ReduceOp::sum, graph_.cast(flags, DType::int32), {0});
      found = graph_.map(MapOp::select, {map_with(graph_, MapOp::le, count, place), trial, found});
      if (bit % kFusedSteps == 0) store(found);
    }
    return found;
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
    const Value swaps = graph_.map(
        MapOp::eq, {goes_before(graph_, key, place, other_key, other_place), takes_later});
    places = store(graph_.map(MapOp::select, {swaps, other_place, place}));
    keys = store(graph_.map(MapOp::select, {takes_later, graph_.map(MapOp::max, {key, other_key}),
                                            graph_.map(MapOp::min, {key, other_key})}));
  }

  Value reversed_positions() {
    const TensorType type{DType::int32, {length_}};
    const Value position = graph_.iota(0, type);
    Value reversed = graph_.constant(0, type);
    for (int bit = 0; bit < bits(); ++bit) {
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

/// Of a sort: the first and the last of its places that the graph may read.
std::pair<int64_t, int64_t> places_read(const Graph& graph, Value value) {
  const int64_t axis = std::get<ir::Sort>(graph.nodes()[value.id].primitive).axis;
  const int64_t end = graph.type(value).shape[axis] - 1;
  if (std::ranges::count(results_of(graph), value) > 0) return {0, end};
  int64_t first = end;
  int64_t last = 0;
  for (const ir::Node& user : std::span(graph.nodes()).subspan(value.id)) {
    if (user.type.elements() == 0 && !is<ir::Loop>(user)) continue;
    if (std::ranges::count(user.operands, value) == 0) continue;
    const auto* view = std::get_if<ir::View>(&user.primitive);
    if (view == nullptr) return {0, end};
    const auto [least, greatest] = reach(view->index[axis], user.type.shape);
    first = std::min(first, least);
    last = std::max(last, greatest);
  }
  return {std::max<int64_t>(first, 0), std::min(last, end)};
}

/// The length of the sort whose positions these are, if they are: the experts that a top-k chose.
std::optional<int64_t> bins_of(const Graph& graph, Value keys) {
  const ir::Node& node = graph.nodes()[unwidened(graph, keys).id];
  if (const auto* sort = std::get_if<ir::Sort>(&node.primitive)) return node.type.shape[sort->axis];
  const auto* view = std::get_if<ir::View>(&node.primitive);
  const auto* collective = std::get_if<ir::Collective>(&node.primitive);
  const bool picks =
      is<ir::Gather>(node) ||
      (collective != nullptr && collective->kind == ir::Collective::all_gather) ||
      (view != nullptr &&
       stays_inside(view->index, graph.type(node.operands[0]).shape, node.type.shape));
  return picks ? bins_of(graph, node.operands[0]) : std::nullopt;
}

}  // namespace

Value sort_keys(Graph& graph, const ir::Sort& sort, Value keys) {
  keys = as_integers(graph, keys);
  return sort.descending ? graph.map(MapOp::bit_not, {keys}) : keys;
}

Value goes_before(Graph& graph, Value key, Value place, Value other_key, Value other_place) {
  return graph.map(MapOp::select, {graph.map(MapOp::eq, {key, other_key}),
                                   graph.map(MapOp::lt, {place, other_place}),
                                   graph.map(MapOp::lt, {key, other_key})});
}

Value add_sort(Expansion& expansion, const Graph& original, Value value, Value keys,
               const arch::ChipSpec& chip) {
  Graph& graph = expansion.graph;
  const ir::Node& node = original.nodes()[value.id];
  const auto& sort = std::get<ir::Sort>(node.primitive);
  const TensorType& type = node.type;
  const int64_t length = type.shape[sort.axis];
  if (length == 1 || type.elements() == 0) return graph.constant(0, type);

  const std::pair<Shape, Shape> orders = front_orders(type.shape.size(), sort.axis);
  keys = graph.permute(sort_keys(graph, sort, keys), orders.first);
  const Shape turned = graph.type(keys).shape;
  const int64_t columns = type.elements() / length;
  keys = graph.reshape(keys, {length, columns});
  const auto turned_back = [&](Value places) {
    return graph.permute(graph.reshape(places, turned), orders.second);
  };
  Sorter sorter(expansion, length, columns);
  const auto [first, last] = places_read(original, value);
  if (length <= kLongestCounted) {
    const int64_t beats = type.elements() / (chip.core.count * chip.core.vector.lanes);
    const bool selects =
        last >= 0 && (last + 1) * (kPassesPerPlace * beats + kBeatsPerPlace) < length * beats;
    return turned_back(selects ? sorter.by_selection(keys, last + 1) : sorter.by_counting(keys));
  }

  if (first == last && last >= kMinBisected) return turned_back(sorter.by_bisection(keys, last));
  // A place takes three kernels to select, and a step of the network two.
  if (last < sorter.bits() * (sorter.bits() + 1) / 4) {
    return turned_back(sorter.by_selection(keys, last + 1));
  }
  const std::optional<int64_t> bins = bins_of(original, node.operands[0]);
  if (columns > 1 || !bins || *bins > kMaxBins) return turned_back(sorter.by_network(keys));

  if (sort.descending) keys = map_with(graph, MapOp::add, keys, *bins);
  const Value ranks = sorter.ranks_by_bins(keys, *bins);
  const Value places = add_inverse(graph, ranks);
  expansion.ranks[places.id] = ranks;
  return graph.reshape(places, type.shape);
}

}  // namespace tilery::compiler
