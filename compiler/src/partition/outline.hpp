// The passes over a whole graph that know no chip. A process makes them once for each graph, though
// it compiles that for several plans, settings and chips.
#pragma once

#include <memory>

#include "partition/partition.hpp"

namespace tilery::compiler {

/// It refers to the graph. Several threads may each have one of the same graph.
class Outline {
 public:
  explicit Outline(const Graph& given);

  /// With its products of few rows made ragged.
  [[nodiscard]] const Graph& whole() const;
  [[nodiscard]] const Executable& interface() const;
  /// The `graph_id` of the graph as it was given.
  [[nodiscard]] const std::string& id() const;
  /// For one chip.
  [[nodiscard]] const std::optional<Shortened>& shortened() const;
  /// For several chips without a pipeline: to compile, and with fewer layers to estimate.
  [[nodiscard]] std::shared_ptr<const Prepared> prepared() const { return both_prepared()[0]; }
  [[nodiscard]] std::shared_ptr<const Prepared> estimated() const { return both_prepared()[1]; }

  struct Facts;

 private:
  using Both = std::array<std::shared_ptr<const Prepared>, 2>;
  [[nodiscard]] const Both& both_prepared() const;

  const Graph& given_;
  std::shared_ptr<Facts> facts_;
};

}  // namespace tilery::compiler
