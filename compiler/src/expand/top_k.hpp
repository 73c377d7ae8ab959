// The elements that a top-k holds, found without putting them in order.
#pragma once

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// True at the keys that `sort`, along the last axis, gives its first `count` places.
Value add_top_flags(Graph& graph, const ir::Sort& sort, Value keys, int64_t count);
/// The rising int32 positions of the flags that are set, of which each row has `count`.
Value add_flag_positions(Graph& graph, Value flags, int64_t count);

}  // namespace tilery::compiler
