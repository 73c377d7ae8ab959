// Which of a graph's values have to be stored, judged by how they are used.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

struct Use {
  bool is_live = false;    ///< an output or an update depends on it
  bool is_static = false;  ///< it depends on weights alone, and on no loop
  /// It is worth a buffer: it goes to more than one kernel, to a primitive that reads from memory,
  /// or from the set-up program to the main one.
  bool is_kept = false;
  std::vector<int> users;  ///< live nodes, once for each operand
};

/// One for each node. The `forced` nodes are kept whatever their uses. A node in `whole` is a
/// kernel by itself, which reads the values listed there from memory instead of its operands. One
/// in `fusing` is likewise, but may compute those values itself.
std::vector<Use> find_uses(const Graph& graph, const std::set<int>& forced,
                           const std::map<int, std::vector<Value>>& whole = {},
                           const std::map<int, std::vector<Value>>& fusing = {});

}  // namespace tilery::compiler
