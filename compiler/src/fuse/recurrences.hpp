// Linear recurrences, `h[t] = a[t] * h[t - 1] + b[t]`, that a framework wrote as a parallel scan.
#pragma once

#include <map>
#include <set>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Along axis 0 of two fp32 tensors of one shape, from `h[0] = b[0]`.
struct Recurrence {
  Value factors;
  Value addends;
};

/// By the node that holds every `h[t]` in order, in any shape. Those are left out that are
/// `forced`, or whose steps are too narrow to be quicker one after another.
std::map<int, Recurrence> find_recurrences(const Graph& graph, const arch::ChipSpec& chip,
                                           const std::set<int>& forced);
/// What each reads in place of its node's operands.
std::map<int, std::vector<Value>> operands_of(const std::map<int, Recurrence>& recurrences);

}  // namespace tilery::compiler
