// Stores fragments: chooses a layout, makes the buffer and writes the kernel.
#pragma once

#include <span>

#include "fusion/kernel.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Each call returns a load of what it stored, and labels its kernels with graph node `node`.
class ScheduleWriter {
 public:
  explicit ScheduleWriter(const Graph& graph);

  /// The graph's input at this position.
  [[nodiscard]] Fragment input(size_t position) const;
  /// Into the graph's output at this position.
  Fragment output(const Fragment& fragment, size_t position, int node);
  /// In its natural layout, except that the axes of each of `groups` can then be merged.
  Fragment store(const Fragment& fragment, int node, const std::vector<ReshapeGroup>& groups = {});
  Fragment concatenate(std::span<const Fragment* const> parts, int64_t axis, const TensorType& type,
                       int node);

  [[nodiscard]] bool is_static(const Fragment& fragment) const;
  Schedule finish() { return std::move(schedule_); }

 private:
  int add_buffer(int64_t bytes, bool is_static);
  void add_kernel(const Fragment& fragment, const Access& target, int node);

  const Graph& graph_;
  Schedule schedule_;
};

}  // namespace tilery::compiler
