#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/registers.hpp"
#include "tilery/target.hpp"

namespace tilery {

/// What one launch took, or the sum of many. docs/report.md derives each number. Members are what
/// was measured or said; all that follows from them is a function. `Report{}` is the sum of no
/// launches. On `cpu` there is no chip, and so no cycles, counters or kernels.
///
/// What is marked Internal may change in any release; `to_json` has the same facts in a form that
/// is kept. Later releases add members, so rely on their names and not on their order.
struct Report {
  static constexpr int kFormatVersion = 1;

  struct Kernel {
    std::string name;
    std::string source;   ///< the module it came from
    std::string mapping;  ///< its loop nest, in a line for people
    int64_t cores = 0;    ///< how many had work
    int64_t launches = 1;
    int64_t flops = 0;
    arch::Counters counters;

    [[nodiscard]] int64_t cycles() const { return counters[arch::Counter::cycles]; }
    [[nodiscard]] int64_t dram_bytes() const;
    bool operator==(const Kernel&) const = default;
  };

  /// Internal. The outputs, compared with another implementation's.
  struct Check {
    std::string name;  ///< of the reference, such as "eager PyTorch"
    double error = 0;  ///< the largest error over the largest value
    double tolerance = 0;

    /// False if `error` is NaN.
    [[nodiscard]] bool passed() const { return error <= tolerance; }
    bool operator==(const Check&) const = default;
  };

  /// The share of the cycles, from 0 to 1, for which a unit or a memory level was busy.
  struct Utilisation {
    std::string name;
    double busy = 0;
  };

  std::optional<Target> target;
  /// Internal. `Chip::to_json()`, or empty for none.
  std::string chip;
  /// Internal. The text of a JSON object. A launch sets "inputs", a list of {"name", "dtype",
  /// "shape"} without the weights, and the compiler's "options". Front ends add what they know;
  /// "model" names the run in print.
  std::string workload = "{}";
  /// Internal. Operators that a front end ran on the host, each once.
  std::vector<std::string> host_ops;
  /// Internal. Set by a front end when work went by unseen, as at a graph break.
  bool unseen_work = false;
  bool timing_only = false;
  /// Internal. Printed under the verdict.
  std::vector<std::string> notes;
  /// Internal. Set by a front end that compared the outputs.
  std::optional<Check> check;

  int64_t num_chips = 1;
  int64_t launches = 0;
  /// Of the main programs, from doorbell to completion. On several chips, here and in each kernel,
  /// `cycles` is that of the last to finish and every other counter is summed over them.
  arch::Counters counters;
  /// The launches that ran the set-up program first, and its cycles over all of them.
  int64_t setup_runs = 0;
  int64_t setup_cycles = 0;
  /// Moving the inputs that are not weights, and the outputs, over the host link.
  int64_t transfer_cycles = 0;
  int64_t transfer_bytes = 0;
  /// In the order they first ran. Their cycles add up to `cycles()`.
  std::vector<Kernel> kernels;
  /// Host time. A program's compilation counts in its first launch only.
  double compile_seconds = 0;
  double simulate_seconds = 0;
  /// Executables that came from the cache on disk, and that were compiled. Counted likewise.
  int64_t cache_hits = 0;
  int64_t cache_misses = 0;

  /// Whether something ran, and nothing ran on the host or unseen.
  [[nodiscard]] bool complete() const;
  [[nodiscard]] int64_t cycles() const { return counters[arch::Counter::cycles]; }
  [[nodiscard]] double seconds() const;
  [[nodiscard]] double end_to_end_seconds() const;
  [[nodiscard]] int64_t flops() const;
  [[nodiscard]] int64_t dram_bytes() const;
  [[nodiscard]] std::vector<Utilisation> utilisation() const;
  /// What limited a kernel: "matrix", "vector", "dram", "shared_sram", "network", "scratchpad",
  /// "sequencer", or "latency" if none of them was busy enough.
  [[nodiscard]] std::string bound(const Kernel& kernel) const;

  /// Adds times and counts, merges identical kernels, and keeps the first workload and the worse
  /// check. Throws `Error`, changing nothing, if the two are of different targets or chips.
  Report& operator+=(const Report& other);

  [[nodiscard]] std::string to_json() const;
  /// Throws `Error` for anything but a report of this format version or an earlier one.
  static Report from_json(std::string_view text);
  /// The printed form, at most 100 columns wide. It is for people, and its wording may change.
  [[nodiscard]] std::string to_text() const;
};

Report operator+(Report sum, const Report& other);
std::ostream& operator<<(std::ostream& out, const Report& report);

}  // namespace tilery
