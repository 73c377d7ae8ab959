#include "cost/loops.hpp"

#include <algorithm>
#include <bit>

#include "tilery/arch/noc.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

// The sequencer's cycles for each operation's scalars and loop. One that lags has as many again,
// for its guard and its scalars' copies.
constexpr double kOpWords = 9;

size_t depth_of(AxisSet loops) { return std::min(std::popcount(loops), arch::kLoopDepth); }

}  // namespace

double CostModel::Loops::Totals::way_out() const {
  double cycles = barrier;
  for (int engine = 0; engine < arch::kEngines; ++engine) cycles += last[engine] + latency[engine];
  return cycles;
}

double CostModel::Loops::Totals::floor(const Load& work) const {
  double busiest = 0;
  for (int resource = 0; resource < kResources; ++resource)
    busiest = std::max(busiest, work[resource] - tail[resource]);
  return busiest + messages + way_out() + kSequencerWeight * always[kSequencer];
}

void CostModel::Loops::count() {
  const tile::Program& program = model.program_;
  const arch::ChipSpec& chip = model.chip_;
  totals = {.cores = real(program.cores),
            .barrier = real(2 * arch::NocTopology::of(chip).latency_among(chip, program.cores, 1))};
  trips.resize(program.axes.size());
  for (const size_t axis : program.nesting) {
    const tile::Axis& each = program.axes[axis];
    const int64_t count = each.count.constant;
    const double split = real(each.split);
    // Of cores that take turns, the first has half a turn more than the mean.
    trips[axis] = each.expected
                      ? Runs{std::max((each.expected->most + (split - 1) / 2) / split,
                                      std::min(each.expected->most, 1.0)),
                             each.expected->mean / split}
                      : Runs{real(arch::ceil_div(count, each.split)), real(count) / split};
  }
  tiles.clear();
  tiles.reserve(program.tiles.size());
  for (const tile::Tile& tile : program.tiles) {
    tiles.push_back({depth_of(tile.loops), tile.writer < 0 ? 0 : repeats(tile.loops).most});
  }
  ops.clear();
  ops.reserve(program.ops.size());
  for (size_t i = 0; i < program.ops.size(); ++i)
    ops.push_back(add_op(program.ops[i], model.prices_[i]));
}

Runs CostModel::Loops::repeats(AxisSet loops) const {
  Runs runs;
  for (; loops != 0; loops &= loops - 1) {
    runs.most *= trips[std::countr_zero(loops)].most;
    runs.mean *= trips[std::countr_zero(loops)].mean;
  }
  return runs;
}

void CostModel::Loops::add(Load& load, arch::Engine::Code engine, const Price& price,
                           Runs runs) const {
  load[engine] += runs.most * price.engine;
  load[kPort] += runs.most * price.port;
  load[kDram] += runs.mean * price.dram * totals.cores;
  load[kSharedSram] += runs.mean * price.shared_sram * totals.cores;
  load[kNoc] += runs.mean * price.noc * totals.cores;
}

void CostModel::Loops::add(Traffic& traffic, const Price& price, Runs runs) const {
  const double times = runs.mean * totals.cores;
  traffic.dram += times * price.bytes.dram;
  traffic.shared_sram += times * price.bytes.shared_sram;
  traffic.scratchpad += times * price.bytes.scratchpad;
  traffic.accumulators += times * price.bytes.accumulators;
}

double CostModel::Loops::alone(const Price& price) const {
  return std::max(
      {price.engine, totals.cores * std::max({price.dram, price.shared_sram, price.noc})});
}

CostModel::Loops::OpRuns CostModel::Loops::add_op(const tile::Op& op, const OpPrice& priced) {
  const Price& price = priced.full;
  const size_t depth = depth_of(op.loops);
  const Runs whole = repeats(op.loops);
  totals.is_pipelined |= op.lag > 0;
  totals.innermost = std::max(totals.innermost, depth);
  totals.repeats[depth] = std::max(totals.repeats[depth], whole.most);
  Runs runs = whole;
  double last = 1;
  for (const auto& [axis, saving] : priced.savings) {
    const double part = model.busiest_share(axis, saving);
    const tile::Axis& along = model.program_.axes[axis];
    runs = {runs.most * part,
            runs.mean * (along.expected ? part : 1 - saving / real(along.count.constant))};
    if (part < 1) last *= 1 - saving;
    if (depth > 0 && axis == model.program_.nesting[depth - 1] && trips[axis].mean > 1) {
      totals.ragged[op.engine] += saving * price.engine * whole.most / trips[axis].most;
    }
  }
  totals.always[kSequencer] += whole.most * (priced.words + kOpWords * (op.lag > 0 ? 2 : 1));
  totals.latency[op.engine] = std::max(totals.latency[op.engine], price.latency);
  const double each = alone(price);
  if (op.receives > 0) totals.messages += each;
  if (op.engine == arch::Engine::load) return {depth, whole, runs};

  add(totals.always, op.engine, price, runs);
  add(totals.traffic, price, runs);
  add(totals.tail, op.engine, price, {last, last});
  totals.alone[op.engine] += each * runs.most / whole.most;
  totals.last[op.engine] += each * last;
  if (op.writes >= 0) tiles[op.writes].writing += each * runs.most / tiles[op.writes].fills;
  for (const int tile : op.reads) {
    if (op.engine == model.program_.tiles[tile].reader)
      tiles[tile].reading += each * runs.most / tiles[tile].fills;
  }
  if (op.sends) add_send(op, price);
  return {depth, whole, runs};
}

void CostModel::Loops::add_send(const tile::Op& op, const Price& price) {
  const arch::ChipSpec& chip = model.chip_;
  const double latency = 2 * price.latency + real(chip.network.latency);
  // The sends of the innermost loop follow each other closely.
  totals.messages += latency * repeats(op.loops & ~std::bit_floor(op.loops)).most;
}

}  // namespace tilery::compiler
