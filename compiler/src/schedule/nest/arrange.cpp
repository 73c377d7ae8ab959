// Puts a plan's operations into a mapping's loops.
#include <algorithm>
#include <bit>
#include <numeric>

#include "schedule/nest/placement.hpp"
#include "schedule/nest/tile_plan.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using arch::Engine;
using Keep = Staging::Keep;

// A semaphore counts them.
constexpr int64_t kMaxKeptTiles = 4096;
// Of a direct multicast. More would only make the slices smaller.
constexpr int64_t kMaxSenders = 16;

}  // namespace

AxisSet loops_around(const Mapping& mapping, AxisSet axes) {
  AxisSet passed = 0;
  AxisSet loops = 0;
  for (const size_t axis : mapping.loops) {
    passed |= only(axis);
    if (contains(axes, axis)) loops = passed;
  }
  return loops;
}

AxisSet sweeps_of(const Mapping& mapping, AxisSet axes) {
  const AxisSet repeating = loops_around(mapping, axes) & ~axes;
  // No other loop may lie between them.
  AxisSet found = 0;
  for (const size_t axis : mapping.loops) {
    if (found != 0 && !contains(repeating, axis)) break;
    found |= repeating & only(axis);
  }
  return found == repeating ? found : 0;
}

void TilePlan::set_loops(const Mapping& mapping) {
  program.cores = 1;
  for (size_t axis = 0; axis < mapping.split.size(); ++axis) {
    program.cores *= program.axes[axis].split = mapping.split[axis];
  }
  program.nesting = mapping.loops;
  innermost_ = loops_around(mapping, ~AxisSet{0});
  const AxisSet of_result = loops_around(mapping, program.ops.back().axes);
  for (size_t i = 0; i < program.ops.size(); ++i) {
    tile::Op& op = program.ops[i];
    op.loops = loops_around(mapping, op.axes);
    // The lanes make one tile of a chain's intermediate while the arrays use the one before.
    const bool lags = roles[i].is_second && op.loops != 0 &&
                      (op.loops == innermost_ || (!roles[i].is_early && op.loops == of_result));
    op.lag = lags ? 1 : 0;
  }
  program.find_tile_loops();
  for (Operand& operand : operands) {
    if (operand.load >= 0) count_uses(operand, mapping);
  }
}

void TilePlan::count_uses(Operand& operand, const Mapping& mapping) const {
  const tile::Op& load = program.ops[operand.load];
  // What a lagging matmul still needs could be overwritten by a load that does not lag.
  operand.sweeps =
      (load.lag > 0) == roles[operand.load].is_second ? sweeps_of(mapping, load.axes) : 0;
  operand.in_a_sweep = program.iterations(program.inside(load.loops, operand.sweeps));
  operand.iterations = program.iterations(load.loops);
  operand.fetches = program.iterations(load.loops & ~operand.sweeps);
  operand.users = 1;
  operand.shared = operand.uneven = 0;
  for (size_t axis = 0; axis < program.axes.size(); ++axis) {
    if (contains(load.axes, axis)) continue;
    operand.users *= mapping.split[axis];
    if (mapping.split[axis] > 1) operand.shared |= only(axis);
    if (program.axes[axis].count.constant % mapping.split[axis] != 0)
      operand.uneven |= only(axis) & load.loops;
  }
}

Obstacle TilePlan::set_staging(const Mapping& mapping, const arch::ChipSpec& chip) {
  for (tile::Tile& tile : program.tiles) {
    tile.kept = 0;
    tile.slots = !tile.is_handed_over() || tile.loops == 0 ? 1
                 : tile.in_accumulators                    ? mapping.sums
                 : tile.loops == innermost_                ? mapping.copies
                                                           : 2;
  }
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    const Obstacle obstacle =
        stage(operands[operand], mapping.stagings[operand], mapping.copies, chip);
    if (obstacle != Obstacle::none) return obstacle;
  }
  return place(mapping, chip);
}

Obstacle TilePlan::place(const Mapping& mapping, const arch::ChipSpec& chip) {
  std::array<AxisSet, 2> users{};
  for (size_t side = 0; side < std::min(operands.size(), users.size()); ++side) {
    if (mapping.stagings[side].is_direct && operands[side].load >= 0)
      users[side] = operands[side].shared;
  }
  if ((users[0] | users[1]) == 0 && !is_placed_) return Obstacle::none;
  is_placed_ = (users[0] | users[1]) != 0;
  const std::array<int64_t, 2> strides = place_sharers(program, users, chip);
  for (size_t side = 0; side < users.size(); ++side) {
    if (users[side] == 0) continue;
    if (strides[side] == 0) return Obstacle::sharers;
    const Operand& operand = operands[side];
    tile::Op& load = program.ops[operand.load];
    load.multicast.core_stride = strides[side];
    // A slot is taken `lead` tiles early, and the load engine waits for it: a plain load beside it
    // would be held up. A kept tile's slot is freed only in its last sweep.
    const int64_t most = mapping.stagings[1 - side] == Staging{} ? 1 : mapping.copies - 1;
    load.multicast.lead = load.kept == 0 ? std::min(most, program.tiles[load.writes].slots - 1)
                          : operand.fetches > operand.in_a_sweep ? 0
                                                                 : most;
  }
  return Obstacle::none;
}

Obstacle TilePlan::stage(const Operand& operand, Staging staging, int64_t copies,
                         const arch::ChipSpec& chip) {
  if (operand.load < 0) return Obstacle::none;
  const auto [keep, sharers, is_direct] = staging;
  tile::Op& load = program.ops[operand.load];
  tile::Tile& tile = program.tiles[load.writes];
  tile::Multicast& multicast = load.multicast;
  multicast.sharers = sharers;
  multicast.core_stride = 0;
  load.kept = keep == Keep::nowhere ? 0 : operand.sweeps;
  if (keep != Keep::nowhere && load.kept == 0) return Obstacle::no_reuse;
  if (keep != Keep::nowhere && operand.in_a_sweep > kMaxKeptTiles) return Obstacle::code;
  if (keep == Keep::scratchpad) {
    tile.kept = load.kept;
    tile.slots = operand.in_a_sweep;
  }
  if (sharers == 0) return keep == Keep::shared_sram ? Obstacle::sharers : Obstacle::none;
  if (!operand.may_multicast || operand.users % sharers != 0 || (operand.uneven & ~load.kept) != 0)
    return Obstacle::sharers;
  if (operand.iterations >= tile::Scalars::kMaxDividend) return Obstacle::code;

  const int64_t bytes = arch::element_bytes(std::get<tile::Copy>(load.fields).type.constant);
  const int64_t request = chip.network.request_size;
  const int64_t senders = is_direct ? std::min(sharers, kMaxSenders) : sharers;
  multicast.slice_length = arch::round_up(ceil_div(multicast.length, senders),
                                          multicast.stride > 1 ? 1 : ceil_div(request, bytes));
  if (is_direct) return Obstacle::none;
  multicast.lead = copies - 1;
  multicast.slice_bytes = arch::round_up(multicast.slice_length * multicast.stride * bytes, 4);
  multicast.slot_bytes = arch::round_up(tile.bytes, request);
  // A sharer stores a slice only after it has seen the others' slices of `lead + 1` tiles before,
  // and they had by then finished with whatever lies another `lead` tiles back.
  multicast.slots =
      std::min((keep == Keep::shared_sram ? operand.in_a_sweep : 1) + 2 * multicast.lead + 1,
               load.kept != 0 ? operand.fetches : operand.iterations);
  return Obstacle::none;
}

tile::Program TilePlan::ordered() && {
  std::vector<size_t> order(program.ops.size());
  std::iota(order.begin(), order.end(), 0);
  // A tile from a ring holds up the load engine until all its slices are there, so it goes second.
  if (operands.size() > 1 && operands[0].load >= 0 && operands[1].load >= 0 &&
      program.ops[operands[0].load].multicast.has_ring() &&
      !program.ops[operands[1].load].multicast.has_ring()) {
    std::swap(order[operands[0].load], order[operands[1].load]);
  }
  // Early operations come before the loops inside their own. A load for a contraction's epilogue
  // comes after them if it can, so that the operands' loads do not wait behind it.
  const AxisSet of_result = program.ops.back().loops;
  std::ranges::stable_sort(order, {}, [&](size_t i) {
    const tile::Op& op = program.ops[i];
    const bool is_early = roles[i].is_early || (op.engine == Engine::load && op.loops != of_result);
    const int depth = std::popcount(op.loops);
    return is_early ? depth : 2 * static_cast<int>(program.nesting.size()) + 1 - depth;
  });
  std::vector<tile::Op> ops;
  ops.reserve(order.size());
  for (const size_t i : order) ops.push_back(std::move(program.ops[i]));
  program.ops = std::move(ops);
  return std::move(program);
}

}  // namespace tilery::compiler
