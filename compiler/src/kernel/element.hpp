// Follows an element of a value back through views, reshapes and concatenations.
#pragma once

#include <optional>
#include <vector>

#include "kernel/access.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// An element of a value: its index along each of the value's axes, in terms of a nest's.
struct Element {
  Value value;
  std::vector<AffineIndex> index;
  bool operator==(const Element&) const = default;
};

/// An axis of the nest that a reshape would take as two, and the extent of the inner one.
struct AxisSplit {
  size_t axis = 0;
  int64_t inner = 1;
};

/// Whether the index is within `shape` all over a nest.
bool stays_inside(const std::vector<AffineIndex>& index, const Shape& shape, const Shape& extents);
void add_scaled(AffineIndex& sum, const AffineIndex& index, int64_t scale);
/// `function` of an element's index, in terms of the nest's `rank` axes.
AffineIndex composed(const AffineIndex& function, const std::vector<AffineIndex>& index,
                     size_t rank);
/// The element's place in row-major order.
AffineIndex flattened(const std::vector<AffineIndex>& index, const Shape& shape, size_t rank);
/// The inverse. Nothing if the nest meets a carry from one axis into the next; `splits` then gains
/// those that might prevent it.
std::optional<std::vector<AffineIndex>> unflattened(AffineIndex place, const TensorType& source,
                                                    const Shape& extents,
                                                    std::vector<AxisSplit>& splits);

/// The operand's element that a view, a reshape or a concatenation shows there. Nothing for another
/// primitive, or if the nest meets padding, several parts, or such a carry.
std::optional<Element> source_of(const Graph& graph, const Element& element, const Shape& extents,
                                 std::vector<AxisSplit>& splits);

}  // namespace tilery::compiler
