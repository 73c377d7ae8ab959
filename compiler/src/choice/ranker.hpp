// Ranks a kernel's candidates, by their simulated cycles if there is a timer.
#pragma once

#include <map>

#include "choice/chooser.hpp"

namespace tilery::compiler {

class Ranker {
 public:
  /// `interface` has the program's tensors and the size of its workspace, but no code.
  Ranker(Mapper& mapper, const std::vector<Buffer>& buffers, const arch::ChipSpec& chip,
         const Executable& interface, const Tuning& tuning);

  /// Up to `count` candidates, the best first. Those that were simulated come before the others.
  std::vector<Candidate> rank(const std::vector<Variant>& variants, size_t count);
  /// The first of `rank`, found once for all the kernels that have the same signatures.
  Choice best(const std::vector<Variant>& variants);
  /// Fills in `simulated`, if there is a timer and the cycles are within `limit`.
  void time(Candidate& candidate, const std::vector<Variant>& variants, int64_t limit = 0) const;

  /// Throws `Error`, naming the kernel, if it has too many mappings to simulate them all.
  void require_few_mappings(const std::vector<Variant>& variants, const std::string& name) const;

 private:
  /// The mapper's favourite first.
  std::vector<Mapping> alternatives(const Kernel& part, bool all);
  [[nodiscard]] bool has_few_mappings(const std::vector<Variant>& variants) const;

  Mapper& mapper_;
  const std::vector<Buffer>& buffers_;
  const arch::ChipSpec& chip_;
  const Tuning& tuning_;
  Executable trial_;
  std::map<std::vector<std::pair<std::string, std::vector<int64_t>>>, Candidate> known_;
};

}  // namespace tilery::compiler
