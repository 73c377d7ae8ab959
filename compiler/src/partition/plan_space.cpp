#include "partition/plan_space.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "graph/queries.hpp"
#include "partition/shard.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// Up to here one more chip is a gain of several per cent, so every count is tried.
constexpr int64_t kEveryCountUpTo = 16;
constexpr int64_t kMaxContextWays = 16;
constexpr int64_t kMaxStages = 16;

bool is_power_of_two(int64_t count) { return std::has_single_bit(static_cast<uint64_t>(count)); }

/// Whether it is a small number times a power of two, as models' sizes are.
bool is_round(int64_t count) {
  return count <= kEveryCountUpTo || count >> std::countr_zero(static_cast<uint64_t>(count)) < 8;
}

/// The most groups of any ragged product.
int64_t most_groups(const Graph& graph) {
  int64_t most = 1;
  for (const ir::Node& node : graph.nodes()) {
    if (const auto* loop = std::get_if<ir::Loop>(&node.primitive)) {
      most = std::max(most, most_groups(*loop->body));
    } else if (is<ir::RaggedContract>(node)) {
      most = std::max(most, graph.type(node.operands[1]).shape[0]);
    }
  }
  return most;
}

class PlanSpace {
 public:
  PlanSpace(const Graph& graph, int64_t chips) : chips_(chips), groups_(most_groups(graph)) {
    const std::vector<InputRole> roles = input_roles(graph, {});
    for (size_t i = 0; i < roles.size(); ++i) {
      const Shape& shape = graph.type(graph.inputs()[i]).shape;
      if (roles[i].is_weights || shape.empty()) continue;
      if (!roles[i].is_state) batches_.insert(shape[0]);
      has_context_ |= shape.size() > 1 && (roles[i].is_state || shape[1] > 1);
    }
  }

  std::vector<Plan> list() {
    for (int64_t dp = 1; dp <= chips_; ++dp) {
      // Of the counts that leave the fullest chip as many samples, only the least.
      const auto gains = [&](int64_t batch) {
        return arch::ceil_div(batch, dp) < arch::ceil_div(batch, dp - 1);
      };
      if (dp > 1 && std::ranges::none_of(batches_, gains)) continue;
      const bool is_even =
          dp == 1 || std::ranges::any_of(batches_, [&](int64_t batch) { return batch % dp == 0; });
      for (int64_t tp = 1; tp * dp <= chips_ && (tp == 1 || is_even || is_power_of_two(dp)); ++tp) {
        if (is_round(tp)) add_mixes({.tp = tp, .dp = dp});
      }
    }
    return std::move(plans_);
  }

 private:
  void add_mixes(const Plan& base) {
    add(base);
    if (!is_power_of_two(base.tp) || !is_power_of_two(base.dp)) return;
    for (Plan plan = base; has_context_ && ++plan.cp <= kMaxContextWays;) {
      if (plan.cp < 8 || plan.cp % 4 == 0) add(plan);
    }
    for (Plan plan = base; ++plan.pp <= kMaxStages;) {
      if (plan.pp > 3 && !is_power_of_two(plan.pp)) continue;
      for (const int64_t count : microbatch_counts(plan.pp)) {
        plan.microbatches = count;
        add(plan);
      }
    }
  }

  void add(Plan plan) {
    plan.idle = chips_ - plan.working_chips();
    plan.microbatches = std::max<int64_t>(plan.microbatches, 1);
    if (plan.idle < 0) return;
    const int64_t stage = plan.working_chips() / plan.pp;
    int64_t widest = std::min(stage, groups_);
    while (stage % widest != 0) --widest;
    for (const int64_t ep : std::set<int64_t>{1, plan.tp, widest}) {
      plan.ep = ep;
      if (ep <= groups_) plans_.push_back(plan);
    }
  }

  const int64_t chips_;
  const int64_t groups_;
  std::set<int64_t> batches_;  // the first axes of the inputs that are data
  bool has_context_ = false;
  std::vector<Plan> plans_;
};

}  // namespace

std::vector<Plan> plan_space(const Graph& graph, int64_t chips) {
  return PlanSpace(graph, chips).list();
}

std::vector<int64_t> microbatch_counts(int64_t stages) {
  const auto least = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(stages)));
  return {1, least, 4 * least};
}

}  // namespace tilery::compiler
