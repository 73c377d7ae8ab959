// Values whose axes a reshape could not merge without a copy. Such a value's fragment is
// *factored*: it has the elements of its node in the same row-major order, but some axes are still
// several.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernel/fragment.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Whether the value changes along each of these axes.
bool varies_along(const Fragment& value, std::span<const size_t> axes);
/// How many times over the value holds each of its distinct elements, through broadcast axes.
int64_t repeats_of(const Fragment& value);
inline int64_t distinct_elements(const Fragment& value) {
  return value.type().elements() / repeats_of(value);
}

/// A contraction whose batch letters may each have become several.
struct FactoredProduct {
  ir::Contract equation;
  Fragment lhs;
  Fragment rhs;
  TensorType type;
};

/// Takes operands that may be factored, and declines where their axes have to be merged first.
class Factorer {
 public:
  Factorer(const Graph& graph, const Composer& composer) : graph_(graph), composer_(composer) {}

  /// The values in one factoring of `shape`, which has as few axes as they allow.
  [[nodiscard]] std::optional<std::vector<Fragment>> aligned(
      std::span<const Fragment* const> values, const Shape& shape) const;
  /// A factored axis can move, but not be sliced.
  [[nodiscard]] std::optional<Fragment> view(const ir::Node& node, const Fragment& source) const;
  /// Only batch axes may be factored: the arrays want the others dense.
  [[nodiscard]] std::optional<FactoredProduct> product(const ir::Node& node, const Fragment& lhs,
                                                       const Fragment& rhs) const;

 private:
  const Graph& graph_;
  const Composer& composer_;
};

}  // namespace tilery::compiler
