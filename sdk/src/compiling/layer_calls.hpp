// The graph of a whole model, from one in which only the first of its equal layers was traced.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiling {

/// A call of a layer that has equals. Its `results`, and any `parameters`, are consecutive nodes
/// that only stand for values: each is replaced, whatever it computes.
struct LayerCall {
  std::string module;
  size_t like = 0;  ///< the traced call whose nodes it repeats: itself, or an earlier one
  std::vector<Value> arguments;
  std::vector<Value> results;
  /// For each input that only the traced call uses, by name, the name of this call's own.
  std::map<std::string, std::string> tensors;

  /// Of a traced call. Its nodes follow its parameters, and take them for the arguments.
  std::vector<Value> parameters;
  std::vector<Value> returned;
};

/// Every call gets the nodes of the one that it is like, with the updates of their inputs. Nodes
/// that nothing uses are left out. Throws `Error` if a traced call's values are used other than
/// through its results.
Graph write_out_calls(const Graph& traced, const std::vector<LayerCall>& calls);

}  // namespace tilery::compiling
