// The buffers that pass between phases in such a way that they might stay in the scratchpads.
#pragma once

#include <span>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

struct Passing {
  struct User {
    size_t phase = 0;
    std::vector<int> names;  ///< the buffer itself, or its aliases
    bool writes = false;
    double runs = 1;  ///< at most, by the limits of the loops around it
  };

  int64_t bytes = 0;
  std::vector<User> users;  ///< in order; the first only writes it, and none is a bracket
  size_t first = 0;         ///< of the phases through which it lives
  size_t last = 0;

  /// The writer that runs most often, and so has the say in how the cores divide it.
  [[nodiscard]] const User& leader() const;
};

/// `kernels` are those of the main program's phases. The buffers that are written most often come
/// first.
std::vector<Passing> find_passing(std::span<const Kernel* const> kernels,
                                  const std::vector<Buffer>& buffers);

}  // namespace tilery::compiler
