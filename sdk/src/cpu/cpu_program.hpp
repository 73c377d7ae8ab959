// The CPU target. It shares no mapping, encoding or arithmetic with the chip, and so can judge it.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "cpu/progress_poll.hpp"
#include "cpu/tensor.hpp"
#include "cpu/thread_pool.hpp"
#include "tilery/arch/progress.hpp"
#include "tilery/compiler/graph.hpp"

namespace tilery::cpu {

class CpuProgram {
 public:
  explicit CpuProgram(Graph graph);

  /// Tensors are dense, row-major host memory of the graph's types, in the graph's order. Throws
  /// `Error` for an index out of range or an integer division by zero. Safe from several threads.
  /// `outputs` ends with a place for each of the graph's updates, which may be that input's own.
  /// The number of `threads` changes no result, and only the caller's calls `progress`.
  void run(std::span<const std::byte* const> inputs, std::span<std::byte* const> outputs,
           const Progress& progress = {}, int threads = 1) const;

 private:
  /// A node to compute, and the values that nothing needs after it.
  struct Step {
    Value value;
    std::vector<Value> last_uses{};
    std::shared_ptr<const CpuProgram> body{};  ///< of a loop
  };

  /// The outputs, then the new values of the updated inputs. They may be views of the inputs.
  std::vector<Tensor> results(std::span<const Tensor> inputs, ThreadPool& thread_pool,
                              ProgressPoll& poll, bool is_whole) const;

  Graph graph_;
  std::vector<Step> steps_;  ///< the nodes that the outputs and the updates depend on, in order
};

}  // namespace tilery::cpu
