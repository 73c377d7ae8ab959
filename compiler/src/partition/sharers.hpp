// How many chips' worth of useful work each kernel of one chip stands for.
#pragma once

#include <string>
#include <vector>

#include "kernel/kernel.hpp"

namespace tilery::compiler {

class Sharers {
 public:
  Sharers() = default;
  /// `local` is what `divide` made of `stage`.
  Sharers(const Graph& stage, const Graph& local);

  /// The useful flops of all the chips, over those that one does in this kernel.
  [[nodiscard]] double of(const Kernel& kernel, bool is_looped) const;

 private:
  struct Share {
    std::string module;  ///< without its digits, as a loop over layers renames it
    bool is_looped = false;
    bool has_batch = false;
    int64_t own = 0;  ///< flops, as is the next
    double all = 0;
  };

  void add(const Graph& stage, const Graph& local, double stages, bool is_looped);

  std::vector<Share> shares_;  // of each product
};

}  // namespace tilery::compiler
