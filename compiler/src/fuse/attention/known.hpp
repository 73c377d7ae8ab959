// Integers that depend on no input, as the positions that transformers looks up for its masks do.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

class KnownIntegers {
 public:
  explicit KnownIntegers(const Graph& graph);

  /// The value's elements as a function of their index, if they are known and affine. A value that
  /// would make the chip fault is not known.
  const std::optional<AffineIndex>& as_affine(Value value);
  /// Whether it comes through a lookup, a concatenation or padding, which no affine index follows.
  [[nodiscard]] bool is_indirect(Value value) const { return is_indirect_[value.id]; }

 private:
  const Graph& graph_;
  std::vector<bool> is_computable_, is_indirect_;
  std::map<int, std::optional<AffineIndex>> answers_;
};

}  // namespace tilery::compiler
