// How a tensor is divided among chips, and how that carries through each primitive.
#pragma once

#include <optional>
#include <vector>

#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// The positions along `axis` are dealt to the chips in turn, `block` at a time.
struct Cut {
  int64_t axis = -1;  ///< negative if every chip holds the whole tensor
  int64_t block = 0;

  [[nodiscard]] bool is_whole() const { return axis < 0; }
  /// As `Executable::Tensor::run`.
  [[nodiscard]] int64_t run(const Shape& shape) const;
  auto operator<=>(const Cut&) const = default;
};

class CutRules {
 public:
  CutRules(const Graph& graph, int64_t chips) : graph_(graph), chips_(chips) {}

  /// Whether every chip gets the same number of blocks, and at least one element.
  [[nodiscard]] bool suits(Value value, Cut cut) const;
  [[nodiscard]] TensorType local_type(Value value, Cut cut) const;

  /// The cuts of its operands from which each chip computes its part of `value` unaided, if any.
  [[nodiscard]] std::optional<std::vector<Cut>> operand_cuts(Value value, Cut cut) const;
  /// A cut of `value` for which `operand_cuts` asks this of the operand at `position`, if any.
  [[nodiscard]] std::optional<Cut> result_cut(Value value, size_t position, Cut cut) const;
  /// The primitive that each chip runs on those parts. `operand_cuts` must allow the cut.
  [[nodiscard]] ir::Primitive local_primitive(Value value, Cut cut) const;

 private:
  [[nodiscard]] const ir::Node& node(Value value) const { return graph_.nodes()[value.id]; }
  [[nodiscard]] std::optional<Cut> with_run(Value value, int64_t run) const;
  [[nodiscard]] std::optional<Cut> source_cut(Value view, Cut cut) const;
  [[nodiscard]] std::optional<std::vector<Cut>> wanted(Value value, Cut cut) const;

  const Graph& graph_;
  int64_t chips_;
};

/// The cut of the part of a contraction that has these letters, when `letter` is cut.
Cut cut_at(const std::string& letters, char letter, int64_t block);

}  // namespace tilery::compiler
