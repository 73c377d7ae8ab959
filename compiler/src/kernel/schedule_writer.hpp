// Stores fragments: chooses a layout, makes the buffer and writes the kernel.
#pragma once

#include <set>
#include <span>

#include "kernel/kernel.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::compiler {

/// Each call returns a load of what it stored, and labels its kernels with graph node `node`.
class ScheduleWriter {
 public:
  /// A loop's body has `layouts`, which say how its inputs lie. Those of other graphs are
  /// row-major.
  ScheduleWriter(const Graph& graph, std::span<const AffineIndex> layouts);

  /// The graph's input at this position.
  [[nodiscard]] Fragment input(size_t position) const;
  /// Into the graph's output at this position.
  Fragment output(const Fragment& fragment, size_t position, int node);
  /// As the new value of the graph's input at this position, which it replaces at the end.
  Fragment update(const Fragment& fragment, size_t position, int node);
  /// In its natural layout, except that the axes of each of `groups` can then be merged.
  Fragment store(const Fragment& fragment, int node, const std::vector<ReshapeGroup>& groups = {});
  /// Of a finished kernel, whose output is row-major in `type` and has no buffer yet.
  Fragment store(Kernel kernel, const TensorType& type, int node);
  /// Row-major from the start of a buffer. One that already lies so is not copied.
  Fragment store_row_major(const Fragment& fragment, int node);
  /// `operands` are the buffers that hold the node's operands.
  Fragment custom(CustomCode code, const std::vector<int>& operands, int node);
  Fragment concatenate(std::span<const Fragment* const> parts, int64_t axis, const TensorType& type,
                       int node);
  /// `indices` has one axis, which is the first of `rows`, and both are loads without padding.
  /// `index_run` is as in `Term`.
  Fragment scatter(ScatterOp op, const Fragment& target, const Fragment& indices,
                   const Fragment& rows, int node, int64_t index_run = 0);
  /// All the node's `operands` but the first are loads.
  Fragment collective(std::span<const Fragment> operands, int node, const arch::ChipSpec& chip);
  /// The results of a loop whose body is still to be placed between its brackets. A carried operand
  /// is copied. The others are loads without padding, and a count is at the start of its buffer.
  std::vector<Fragment> loop(std::span<const Fragment> operands, int node,
                             const arch::ChipSpec& chip);

  int add_buffer(int64_t bytes, bool is_static);
  [[nodiscard]] bool is_static(const Fragment& fragment) const;
  Schedule finish();

 private:
  struct Update {
    Fragment value;
    size_t position;
    int node;
  };

  [[nodiscard]] bool is_body() const { return !layouts_.empty(); }
  Fragment store_at(const Fragment& fragment, const Access& target, int node);

  const Graph& graph_;
  std::span<const AffineIndex> layouts_;
  Schedule schedule_;
  std::vector<Update> updates_;
  std::set<int> versions_;     // buffers that hold a changed version of another
  std::vector<int> received_;  // the results of the `receive`s whose `send` is still to come
  std::set<int> states_;       // those of them that a loop had better keep on the chip
};

}  // namespace tilery::compiler
