// The nodes that take a part's tensor from one shard spec to another.
#pragma once

#include <map>
#include <vector>

#include "partition/shard_spec.hpp"

namespace tilery::compiler {

/// Every value is one of the graph that each chip runs, and every type that of the whole tensor.
class Moves {
 public:
  /// `place` is the chip's number.
  Moves(Graph& graph, Value place, Digit digit) : graph_(graph), place_(place), digit_(digit) {}

  Value collective(ir::Collective::Kind kind, Value operand);

  /// A vector, along one axis of `shape`.
  Value along(Value vector, int64_t axis, const Shape& shape);

  /// Of a whole tensor, with no link.
  Value own_part(Value whole, ShardSpec spec);
  /// The whole tensor, from each part's own.
  Value gathered(Value own, ShardSpec spec, const TensorType& type);
  /// A part's own of the sum of the parts' tensors, in a shard spec or whole.
  Value summed(Value partial, ShardSpec spec);
  /// Between two even shard specs along different axes.
  Value exchanged(Value own, ShardSpec from, ShardSpec to);

  /// The positions in the whole tensor of a part's own, along an axis of this length.
  Value positions(ShardSpec spec, int64_t length);
  /// With `fill` at the positions that another part counts in a sum.
  Value masked(Value own, ShardSpec spec, double fill = 0);
  /// A partial sum of a whole tensor: itself on the first part, and zeros on the others.
  Value counted_once(Value whole);

  /// A partial sum of a gather with whole `indices`, from a table of so many `rows` that are
  /// sharded.
  Value picked(Value own, ShardSpec spec, int64_t rows, Value indices);
  /// A part's own of a scatter with whole `indices` and `updates`, into such a table.
  Value scattered(ScatterOp op, Value own, ShardSpec spec, int64_t rows, Value indices,
                  Value updates);

  /// Where parts divide a ragged product's groups.
  struct OwnGroups {
    int window;
    Value ends;  ///< of the part's groups within that window, and then the window's own
  };
  /// `ends` has one for each of `groups`, and perhaps an earlier window's after them.
  OwnGroups own_groups(Value ends, ShardSpec groups, int64_t rows);

  /// Where each part routes its own tokens.
  struct Route {
    Value ranks;  ///< of its rows in the order of all the parts', rising
    Value order;  ///< the sort of its own rows
  };
  /// `whole` sorts all the parts' keys, and `own` this part's, which are one stretch of those.
  void add_route(int window, Value whole, Value own);
  [[nodiscard]] bool has_route(int window) const { return routes_.contains(window); }
  [[nodiscard]] const Route& route(int window) const { return routes_.at(window); }
  /// The groups' `ends` among a part's own rows. Any that follow them are counted likewise.
  Value routed_ends(int window, Value ends);

 private:
  /// In units, as int32 without axes.
  struct Range {
    Value first_held;
    Value first_owned;
    Value end_owned;
  };
  /// Where an index falls in a part's own rows, if it does.
  struct Found {
    Value row;
    Value is_here;
  };

  Value part();
  Range range(ShardSpec spec);
  Value spread_like(Value value, Value like);
  Value with_scalar(MapOp op, Value value, Value scalar);
  /// Zeros in the rows where `keeps`, which has the leading axes of `value`, is false.
  Value keep_rows(Value keeps, Value value);
  Value rows_like(Value leading, const Shape& shape);
  Found find(Value indices, ShardSpec spec, int64_t rows, bool only_owned);

  Graph& graph_;
  const Value place_;
  const Digit digit_;
  std::optional<Value> part_;
  std::map<int64_t, Range> ranges_;  // by their units
  std::vector<Range> windows_;
  std::map<int, Route> routes_;
};

/// With the parts' shares along a new first axis: a reshape and a view of a whole tensor that is
/// sharded evenly.
Value by_part(Graph& graph, Value whole, ShardSpec spec, int64_t ways);
/// Its inverse.
Value from_parts(Graph& graph, Value parts, ShardSpec spec);

}  // namespace tilery::compiler
