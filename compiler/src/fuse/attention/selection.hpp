// Recognises sparse attention: a mask that is made by marking a few keys of each row by index.
#pragma once

#include <optional>

#include "fuse/attention/trace.hpp"
#include "kernel/attention.hpp"

namespace tilery::compiler {

/// The indices are `count` for each row of the mask. Those of row r lie in `stride` places from
/// `r * stride`, of which the first are its keys. They may repeat.
struct Selection {
  int leaf = -1;  ///< of the trace, that is the mask
  Value indices;
  int64_t count = 0;
  int64_t stride = 0;
  AffineIndex row;  ///< in terms of the trace's axes
};

/// The share of its keys, up to 1, that a selection leaves to one query.
double selected_share(const Graph& graph, const Trace& trace, const Attention& attention);

/// Nothing unless gathering the keys and values moves less than reading them all.
std::optional<Selection> find_selection(const Graph& graph, const Trace& trace,
                                        const Attention& attention);

}  // namespace tilery::compiler
