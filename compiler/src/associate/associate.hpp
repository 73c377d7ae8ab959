// Chooses the order of chained contractions: x(AB) or (xA)B.
#pragma once

#include <optional>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The same computation, with the same inputs, but without each contraction that its users can go
/// round at clearly less cost. Nothing if there is none. The new intermediate is rounded to the
/// type that the old one had. The choice does not depend on the chip, so neither do a graph's
/// flops.
std::optional<Graph> reassociate(const Graph& graph);

}  // namespace tilery::compiler
