// A contraction in another order: what that costs, and its nodes.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "associate/summands.hpp"
#include "kernel/uses.hpp"

namespace tilery::compiler {

/// In multiply-adds, of which moving an element costs several.
double contraction_cost(const Graph& graph, Value contraction);

/// Computes a contraction from the operands of an inner one, which its summands lead to.
class Reordering {
 public:
  /// Nothing if each order would begin with an outer product, or make a new weight out of two.
  static std::optional<Reordering> of(const Graph& graph, const std::vector<Use>& uses, Value outer,
                                      Value inner, std::vector<Summand> summands);

  [[nodiscard]] double cost() const;
  /// The node whose value it gives: the contraction, or a scaling of that.
  [[nodiscard]] Value root() const { return root_; }
  /// Adds it to a graph in which the earlier nodes are `placed`.
  Value write(Graph& to, std::span<const Value> placed) const;

 private:
  /// A summand as two or three factors, which are contracted from the first on.
  struct Chain {
    Shape extents;
    AffineIndex result;
    std::vector<Element> factors;
    double scale = 1;

    /// The axes that are left after so many factors, from 2.
    [[nodiscard]] AxisSet kept(size_t count) const;
    [[nodiscard]] double cost() const;
  };
  /// What the root does to the contraction, with an operand that can do it to the intermediate.
  struct Scaling {
    MapOp op;
    Element by;
  };

  Reordering(const Graph& graph, Value outer) : graph_(&graph), outer_(outer), root_(outer) {}

  void take_scaling(const std::vector<Use>& uses);
  Value write(const Chain& chain, Graph& to, std::span<const Value> placed) const;

  const Graph* graph_;
  Value outer_;
  Value root_;
  std::vector<Chain> chains_;  // those through the inner contraction first
  std::optional<Scaling> scaling_;
};

}  // namespace tilery::compiler
