// Finds attention among a graph's primitives, however a framework has spelled it.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "fuse/attention/paging.hpp"
#include "fuse/attention/selection.hpp"
#include "fuse/attention/trace.hpp"
#include "kernel/attention.hpp"
#include "tilery/arch/chip_spec.hpp"

namespace tilery::compiler {

/// A contraction, maps, a softmax along one axis and a contraction over that axis, with the views
/// and casts around them.
struct AttentionMatch {
  Trace trace;  ///< its expression holds the score's terms, then the others that `attention` names
  Attention attention;  ///< without its query axes, its bounds and its partials
  Value mixing{};       ///< the second contraction
  /// If set, only these keys are read, and its leaf is now the whole of its indices.
  std::optional<Selection> selection{};
  std::optional<Paging> paging{};
};

using TypeFilter = std::function<bool(DType)>;

/// By the node whose value each computes, all whose factors are of types that `takes` accepts.
std::map<int, AttentionMatch> match_attention(const Graph& graph, const TypeFilter& takes);

/// Those that can be one kernel. Nothing else needs their scores, the arrays have their
/// types, and their first contractions are not `forced`.
std::map<int, AttentionMatch> find_attention(const Graph& graph, const arch::ChipSpec& chip,
                                             const std::set<int>& forced);

/// The values that each match reads, for `find_uses`.
std::map<int, std::vector<Value>> operands_of(const std::map<int, AttentionMatch>& matches);

}  // namespace tilery::compiler
