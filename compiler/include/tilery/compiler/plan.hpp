// How a graph's work is divided among chips. docs/many-chips.md is the manual.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilery {

/// The ways that each kind of parallelism divides the work. A chip's number counts through `tp`
/// fastest, then `cp`, `dp` and `pp`; idle chips come last.
struct Plan {
  int64_t tp = 1;  ///< tensor: the weights' rows and columns
  int64_t dp = 1;  ///< data: the batch
  int64_t ep = 1;  ///< expert: whole experts, over chips that `tp`, `cp` and `dp` count already
  int64_t pp = 1;  ///< pipeline: the layers
  int64_t cp = 1;  ///< context: a prompt's tokens, or a cache's positions
  int64_t idle = 0;
  /// Of the `tp` chips, so many share each key head, and divide its queries. 0 leaves it open.
  int64_t kv_copies = 0;
  int64_t microbatches = 0;  ///< that pass through a pipeline in a launch; 0 leaves it open

  [[nodiscard]] int64_t working_chips() const { return tp * dp * pp * cp; }

  /// From text such as "tp=4,dp=8,ep=32". Throws `Error`, naming the key at fault, unless it is a
  /// plan for exactly `num_chips`.
  static Plan parse(std::string_view text, int64_t num_chips);
  /// What `parse` takes, without the keys that have their defaults.
  [[nodiscard]] std::string to_text() const;

  auto operator<=>(const Plan&) const = default;
};

/// A count of a plan, by its name in text and in reports.
struct PlanKey {
  std::string_view name;
  int64_t Plan::* member;
};

inline constexpr std::array<PlanKey, 8> kPlanKeys = {{{"tp", &Plan::tp},
                                                      {"dp", &Plan::dp},
                                                      {"ep", &Plan::ep},
                                                      {"pp", &Plan::pp},
                                                      {"cp", &Plan::cp},
                                                      {"idle", &Plan::idle},
                                                      {"kv_copies", &Plan::kv_copies},
                                                      {"microbatches", &Plan::microbatches}}};

/// A plan that the planner weighed, with the cycles of one launch.
struct PlanCost {
  Plan plan;
  int64_t predicted = 0;
  int64_t simulated = 0;  ///< with its transfers; 0 if it was not simulated
  bool operator==(const PlanCost&) const = default;
};

}  // namespace tilery
