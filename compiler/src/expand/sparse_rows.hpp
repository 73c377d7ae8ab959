// Finds ragged work in dense code. Some mixtures of experts give every token to every expert, and
// scale the copies by scores that are zero except where a scatter set them.
#pragma once

#include <optional>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Follows the few rows that a scatter sets in a constant, through views and maps. A batch of
/// products whose other rows are all zero becomes a ragged one of just those, so an infinity or a
/// NaN that only the zeros would meet is not seen. Nothing if there is no such product.
std::optional<Graph> skip_zero_rows(const Graph& graph);

}  // namespace tilery::compiler
