// Gives each ragged contraction the table of blocks that its kernel walks.
#pragma once

#include <map>

#include "quantised/draft.hpp"
#include "tilery/compiler/segments.hpp"

namespace tilery::compiler {

/// The k of the top-k from which `ends` follow, if they do: the rows are then k for each token,
/// whose scores for all the groups were sorted.
int64_t choices_of(const Graph& graph, Value ends, int64_t rows);

class RaggedExpander {
 public:
  RaggedExpander(const Graph& original, Draft& draft)
      : original_(original), draft_(draft), graph_(draft.graph) {}

  /// `node` is that of `value` in the original graph, with its operands in the expansion.
  Value add(Value value, ir::Node node);

 private:
  struct Table {
    Value blocks;
    Value grouped_rows;  ///< one int32
    ir::RaggedContract primitive;
  };

  /// A product that has one matrix to read, and so needs no table.
  Value add_plain(const ir::Node& node);
  Table add_table(Value ends, const Segments& segments);
  /// Zeros in the rows of `product` from `count` on.
  Value only_first_rows(Value product, Value count);
  /// A vector from `offset` on, along the last axis of `shape`.
  Value along_last(Value vector, const Shape& shape, int64_t offset = 0, double fill = 0);
  /// Reduces the last axis, with zeros where `counts` is false. The result is stored.
  Value reduce_where(ReduceOp op, Value counts, Value terms);

  const Graph& original_;
  Draft& draft_;
  Graph& graph_;
  std::map<std::pair<int, int64_t>, Table> tables_;  // by the ends and the rows
};

}  // namespace tilery::compiler
