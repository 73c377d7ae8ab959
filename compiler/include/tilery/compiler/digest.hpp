// Internal. Keys for the compiler's results.
#pragma once

#include <string>
#include <vector>

#include "tilery/arch/chip.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// 128 bits in hexadecimal, of all that is in the graph, names too. It is far quicker to make than
/// the text, and may differ between builds.
std::string digest_of(const Graph& graph);

/// The chip's keys and values, but for `ignored` keys and tables, such as "dram.capacity" and
/// "links".
std::string keys_except(const Chip& chip, const std::vector<std::string>& ignored);

}  // namespace tilery::compiler
