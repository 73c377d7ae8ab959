#include "schedule/attention/cost.hpp"

#include <algorithm>
#include <map>

#include "cost/price.hpp"
#include "schedule/attention/emit.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using Register = AttentionRegister;

// Resources never overlap perfectly: this share of each one's time is added to the busiest one's.
constexpr double kOverlapLoss = 0.04;
// About what the sequencer reads for each engine's instruction, for a step's scalars, and an
// item's.
constexpr double kInstructionWords = 15;
constexpr double kStepWords = 55;
constexpr double kItemWords = 100;
// A last step is priced as the next larger of this many sizes.
constexpr int64_t kStepSizes = 4;

struct StepPrice {
  double period = 0;   // once steps overlap
  double latency = 0;  // of the step alone
  Traffic traffic;
  int64_t macs = 0;
};

void add_traffic(Traffic& sum, const Traffic& each, double times = 1) {
  sum.dram += each.dram * times;
  sum.shared_sram += each.shared_sram * times;
  sum.scratchpad += each.scratchpad * times;
  sum.accumulators += each.accumulators * times;
}

/// Adds up the instructions of a step of so many keys.
class StepPricer {
 public:
  StepPricer(const AttentionPlan& plan, const arch::ChipSpec& chip, int64_t cores, int64_t keys)
      : plan_(plan), chip_(chip), cores_(cores), keys_(keys) {}

  /// The last step of an item also pays for its queries and its result.
  StepPrice price(bool is_last) {
    add(plan_.keys);
    add(plan_.values);
    for (const Transfer& mask : plan_.masks) add(mask);
    // Each product has one copy in the accumulators, so it is made and read in turn.
    const double product = add(plan_.product);
    const double scoring = product + add(plan_.scores);
    const double softmax = add(plan_.softmax);
    double mixing = add(plan_.mixing);
    mixing += add(plan_.update);
    double finishing = 0;
    if (is_last) {
      words_ += kItemWords;
      add(plan_.queries);
      add(plan_.output);
      finishing = add(plan_.merge) + add(plan_.check);
      (plan_.update.empty() ? mixing : finishing) += add(plan_.finish);
    }
    const double copies = std::max(port_, dram_);
    const double sum = matrix_ + vector_ + copies + words_;
    return {std::max({matrix_, vector_, copies, words_, scoring, mixing}) + kOverlapLoss * sum,
            copies + scoring + softmax + mixing + finishing, traffic_, macs_};
  }

 private:
  template <template <class> class Fields>
  Fields<int64_t> bound(const Fields<arch::Operand>& fields) {
    words_ += kInstructionWords;
    return with_registers(fields, [this](int64_t number) -> int64_t {
      const int64_t units = ceil_div(keys_, plan_.key_unit);
      if (number == Register::keys || number == Register::keys_before) return units;
      if (number == Register::key_elements) return keys_ * plan_.key_length;
      if (number == Register::granules) return ceil_div(keys_, plan_.granule);
      return number == Register::is_first ? 1 : 0;
    });
  }

  void add(const Transfer& transfer) {
    const Price price = price_of(bound(transfer.fields), transfer.in_dram, chip_);
    port_ += std::max(price.engine, price.port);
    dram_ += price.dram * real(cores_);
    add_traffic(traffic_, price.bytes);
  }

  /// Returns the time until its result is there.
  double add(const arch::MatmulFields<arch::Operand>& fields) {
    const arch::Matmul op = bound(fields);
    const Price price = price_of(op, chip_);
    macs_ += op.batch * op.n * op.m[0] * op.k[0];
    matrix_ += price.engine;
    add_traffic(traffic_, price.bytes);
    return price.engine + price.latency;
  }

  double add(const std::vector<VectorOperation>& operations) {
    double cycles = 0;
    for (const VectorOperation& each : operations) {
      const Price price = price_of(bound(each.fields), each.program, chip_);
      words_ += real(std::ssize(each.program));
      cycles += price.engine;
      add_traffic(traffic_, price.bytes);
    }
    vector_ += cycles;
    return cycles;
  }

  const AttentionPlan& plan_;
  const arch::ChipSpec& chip_;
  int64_t cores_;
  int64_t keys_;
  double matrix_ = 0;
  double vector_ = 0;
  double port_ = 0;
  double dram_ = 0;  // for all the cores
  double words_ = kStepWords;
  Traffic traffic_;
  int64_t macs_ = 0;
};

}  // namespace

AttentionCost price_attention(const AttentionProblem& problem, const AttentionPlan& plan,
                              const arch::ChipSpec& chip) {
  const AttentionTiling& tiling = plan.tiling;
  const int64_t cores = working_cores(problem, tiling, chip);
  const StepPrice full = StepPricer(plan, chip, cores, tiling.keys).price(false);
  std::map<int64_t, StepPrice> last_steps;
  const auto last_step = [&](int64_t keys) -> const StepPrice& {
    keys = std::min(arch::round_up(keys, ceil_div(tiling.keys, kStepSizes)), tiling.keys);
    const auto [known, is_new] = last_steps.try_emplace(keys);
    if (is_new) known->second = StepPricer(plan, chip, cores, keys).price(true);
    return known->second;
  };

  const int64_t tiles = ceil_div(problem.queries(), tiling.queries);
  const int64_t alike = count_items(problem, tiling) / tiles;
  const int64_t takers = cores / tiling.parts;
  const int64_t macs_of_a_key = full.macs / tiling.keys;
  AttentionCost cost;
  std::vector<double> loads(takers);
  double to_all = 0;
  double fill = 0;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const auto [begin, end] = key_range(problem, tiling, plan.granule, tile);
    const int64_t keys = ceil_div(end - begin, tiling.parts);
    const int64_t steps = (keys - 1) / tiling.keys;
    const StepPrice& last = last_step(keys - steps * tiling.keys);
    const double cycles = real(steps) * full.period + last.period;
    if (tile == 0) fill = std::max(last.latency - last.period, 0.0);
    // Each round there and back gives every core two items.
    const int64_t rounds = alike / (2 * takers);
    to_all += real(2 * rounds) * cycles;
    for (int64_t item = tile * alike + rounds * 2 * takers; item < (tile + 1) * alike; ++item) {
      const int64_t turn = item / takers;
      loads[zigzag_item(item % takers, takers, turn) - turn * takers] += cycles;
    }
    add_traffic(cost.traffic, full.traffic, real(steps * alike * tiling.parts));
    add_traffic(cost.traffic, last.traffic, real(alike * tiling.parts));
    const int64_t queries = std::min(tiling.queries, problem.queries() - tile * tiling.queries);
    cost.flops += 2 * alike * queries * tiling.group * tiling.heads * (end - begin) *
                  (problem.depth() + problem.width());
    cost.macs += alike * (end - begin) * macs_of_a_key;
  }
  // The parts' states go out to memory and back, and a signal goes between.
  const double merging =
      tiling.parts == 1 ? 0
                        : real(6 * chip.network.latency +
                               4 * plan.state_elements * tiling.parts / chip.network.port_width);
  cost.cycles = to_all + std::ranges::max(loads) + fill + merging;
  return cost;
}

}  // namespace tilery::compiler
