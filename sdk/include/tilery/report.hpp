#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilery/arch/chip_spec.hpp"
#include "tilery/arch/registers.hpp"
#include "tilery/compiler/plan.hpp"
#include "tilery/cost.hpp"
#include "tilery/target.hpp"
#include "tilery/workload.hpp"

namespace tilery {

/// What one launch took, or the sum of many. docs/report.md derives each number. Members are what
/// was measured or said; all that follows from them is a function. `Report{}` is the sum of no
/// launches. On `cpu` there is no chip, and so no cycles, counters or kernels.
///
/// What is marked Internal may change in any release; `to_json` has the same facts in a form that
/// is kept. Later releases add members, so rely on their names and not on their order.
struct Report {
  static constexpr int kFormatVersion = 1;

  /// Internal. The note for a run without values that was not given a position.
  static constexpr std::string_view kTimedAllKeys =
      "Attention was timed over all of its keys, as the position that bounds them was not given.";

  struct Kernel {
    std::string name;
    std::string source;   ///< the module it came from
    std::string mapping;  ///< its loop nest, in a line for people
    int64_t cores = 0;    ///< how many had work, on one chip
    int64_t launches = 1;
    int64_t flops = 0;
    arch::Counters counters;
    std::string matrix_type;  ///< Internal. The widest that its arrays multiply, or empty
    /// Internal. If run-time values decide its flops, the most that it can have each time it runs.
    int64_t max_flops = 0;
    int64_t runs = 1;   ///< Internal. In its first launch, which a loop makes any number
    int64_t chips = 0;  ///< Internal. That ran it; 0 for all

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

  /// How some of the launches divided their work among several chips.
  struct Planning {
    Plan plan;
    std::vector<PlanCost> weighed{};  ///< for the first of them, this plan among the others
    bool operator==(const Planning&) const = default;
  };

  std::optional<Target> target;
  /// Internal. Null for none. A stored one may be a chip that today's rules would refuse.
  std::shared_ptr<const arch::ChipSpec> chip;
  /// Internal.
  Workload workload;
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
  /// Each once, in the order they first ran. Empty for one chip.
  std::vector<Planning> plans;
  int64_t launches = 0;
  /// Of the main programs, from doorbell to completion. On several chips, here and in each kernel,
  /// `cycles` is that of the last to finish and every other counter is summed over them.
  arch::Counters counters;
  /// The launches that ran the set-up program for once, and its cycles over all of them. Set-up
  /// that recurs is among the kernels instead.
  int64_t setup_runs = 0;
  int64_t setup_cycles = 0;
  /// Moving inputs, outputs, and weights that the host keeps writing, over the host link.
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
  /// Internal. What the price is spread over, and how that was counted. For a launch, the first
  /// axis of its first input that is neither a weight nor updated.
  int64_t samples = 0;
  std::string samples_from;
  /// Internal. For the GPUs' roofline: what any machine must move, the most that one launch's
  /// tensors take, and whether static shapes added work that a GPU could leave out.
  int64_t tensor_bytes = 0;
  int64_t held_bytes = 0;
  bool spare_work = false;
  /// Of weights that stay in the shared SRAM between launches: the most that one launch reads
  /// there.
  int64_t sram_weight_bytes = 0;
  /// Internal. Set by `priced`.
  CostSettings cost_settings;
  /// Internal. The price that `from_json` found. It holds until what it follows from changes.
  std::string stored_price;

  /// Whether something ran, and nothing ran on the host or unseen.
  [[nodiscard]] bool complete() const;
  /// The most that any launch used. The others were idle, and are priced all the same.
  [[nodiscard]] int64_t working_chips() const;
  [[nodiscard]] int64_t cycles() const { return counters[arch::Counter::cycles]; }
  [[nodiscard]] double seconds() const;
  [[nodiscard]] double end_to_end_seconds() const;
  [[nodiscard]] int64_t flops() const;
  [[nodiscard]] int64_t dram_bytes() const;
  [[nodiscard]] std::vector<Utilisation> utilisation() const;
  /// What limited a kernel: "matrix", "vector", "dram", "shared_sram", "network", "scratchpad",
  /// "sequencer", "link", or "latency" if none of them was busy enough.
  [[nodiscard]] std::string bound(const Kernel& kernel) const;
  /// The bound of the kernels that took the most cycles between them.
  [[nodiscard]] std::string bound() const;

  /// Nothing if nothing ran on a chip, or if it cannot be priced; `to_json` then has a note.
  [[nodiscard]] std::optional<Cost> cost() const;
  /// A copy whose price is worked out with `settings`, in place of the built-in assumptions.
  [[nodiscard]] Report priced(const CostSettings& settings) const;
  /// The derivation of the price, line by line. Throws `Error`, with the reason, if there is none.
  [[nodiscard]] std::string explain_cost() const;

  /// Adds times and counts, merges identical kernels, and keeps the first workload and the worse
  /// check. The sum is priced as a whole. Throws `Error`, changing nothing, if the two are of
  /// different targets, chips or numbers of chips.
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
