// Finds keys and values that are gathered from a pool by a table of pages, as in PagedAttention.
#pragma once

#include <optional>
#include <set>

#include "fuse/attention/trace.hpp"

namespace tilery::compiler {

/// Of a trace whose leaves were changed to read the pools themselves.
struct Paging {
  int64_t size = 0;  ///< the keys of a page; a power of two
  int table = -1;    ///< the leaf of the pages' numbers. Its key axis counts pages
  /// The leaves that are pools. Their first axis is the pages, and the key axis stays within one.
  std::set<int> pools{};
};

/// Nothing, and no change, unless some of the operands that the arrays read are so gathered.
std::optional<Paging> read_pages_in_place(const Graph& graph, const Attention& attention,
                                          Trace& trace);

}  // namespace tilery::compiler
