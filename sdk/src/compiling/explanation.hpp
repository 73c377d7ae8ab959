// Why a kernel takes the time it does: `--explain`. docs/tuning.md has the keys of its JSON.
#pragma once

#include <string>
#include <vector>

#include "tilery/compiler/tuning.hpp"
#include "tilery/device.hpp"

namespace tilery::compiling {

/// One launch of a model.
struct Launched {
  const Graph* graph;
  std::string mappings;  ///< its program's
  Report report;
  std::vector<std::optional<Placement>> placements{};  ///< that the program was compiled for
};

struct Explanation {
  static constexpr int kFormatVersion = 1;

  /// `kernel` is a name in a report, or "2:NAME" for one of the second launch. Throws `Error`, with
  /// names to try, if no launch has it.
  static Explanation of(const std::string& kernel, const std::vector<Launched>& launches,
                        const Device& device, const Progress& progress);

  [[nodiscard]] std::string to_json() const;
  [[nodiscard]] std::string to_text() const;

  Chip chip;
  CompilerSettings settings;
  int64_t num_chips = 1;
  size_t launch = 1;
  size_t launches = 1;
  bool is_first = false;  ///< of its launch
  Report::Kernel kernel;
  std::string bound;
  compiler::KernelAccount account;
};

}  // namespace tilery::compiling
