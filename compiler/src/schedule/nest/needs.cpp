#include "schedule/nest/needs.hpp"

#include <algorithm>

#include "schedule/phase.hpp"
#include "tilery/arch/encoding.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using Keep = Staging::Keep;

// The most words that the code generator spends on one of each.
constexpr int64_t kWordsForAScalar = 6;
constexpr int64_t kWordsForAHandOver = 24;
constexpr int64_t kWordsForALoop = 10;
constexpr int64_t kWordsForALongRing = 8;
constexpr int64_t kWordsForKeeping = 64;
constexpr int64_t kWordsForAMulticast = 80;
constexpr int64_t kRegistersForKeeping = 5;
constexpr int64_t kRegistersForAMulticast = 7;

constexpr int64_t kMaxKeptTiles = 4096;
constexpr int64_t kMaxSweeps = 65536;

/// The words in a nest of loops that keep the plan's variables up to date.
int64_t stepping_words(const TilePlan& plan, int64_t loops) {
  const int64_t variables = std::ssize(plan.variables);
  int64_t words = loops * (kWordsForALoop + variables +
                           2 * std::max<int64_t>(variables + 1 - arch::kLoopSteps, 0));
  for (const Variable& variable : plan.variables) {
    if (variable.kind != Variable::Kind::size) continue;
    words += kWordsForAScalar * std::popcount(axes_of(variable.steps));
  }
  return words;
}

}  // namespace

LoopCounts tiles_per_core(const Problem& problem, const Mapping& mapping) {
  LoopCounts counts{};
  for (size_t loop = 0; loop < std::min(mapping.loops.size(), counts.size()); ++loop) {
    const size_t axis = mapping.loops[loop];
    counts[loop] =
        ceil_div(problem.kernel.extents[axis], mapping.tiling.sizes[axis] * mapping.split[axis]);
  }
  return counts;
}

int64_t users_of(const Mapping& mapping, AxisSet axes) {
  int64_t users = 1;
  for (size_t axis = 0; axis < mapping.split.size(); ++axis) {
    if (!contains(axes, axis)) users *= mapping.split[axis];
  }
  return users;
}

Reuse reuse_of(const Mapping& mapping, AxisSet axes, const LoopCounts& counts) {
  Reuse reuse;
  for (size_t loop = 0; loop < std::min(mapping.depth_of(axes), counts.size()); ++loop) {
    if (contains(axes, mapping.loops[loop])) {
      reuse.tiles *= counts[loop];
      reuse.distinct *= counts[loop];
      continue;
    }
    if (reuse.end == 0) reuse.begin = loop;
    reuse.can_keep = reuse.end == 0 || (reuse.can_keep && reuse.end == loop);
    reuse.end = loop + 1;
    reuse.sweeps *= counts[loop];
    reuse.tiles = 1;
  }
  return reuse;
}

int64_t slice_length(const TilePlan& plan, int operand, int64_t sharers,
                     const arch::ChipSpec& chip) {
  const Outermost& outermost = plan.operands[operand];
  const int64_t length = ceil_div(outermost.length, sharers);
  if (outermost.stride > 1) return length;
  const int64_t bytes = arch::element_bytes(plan.tiles[operand].type);
  return arch::round_up(length, ceil_div(chip.network.request_size, bytes));
}

std::string_view describe(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::none: break;
    case Obstacle::scratchpad: return "needs more scratchpad than a core has";
    case Obstacle::accumulators: return "needs more accumulators than a core has";
    case Obstacle::shared_sram: return "needs more shared SRAM than is free";
    case Obstacle::semaphores: return "needs more semaphores than a core has";
    case Obstacle::code: return "needs more registers, loops or instruction buffer than a core has";
    case Obstacle::no_reuse: return "keeps an operand that its loops do not come back to in sweeps";
    case Obstacle::sharers:
      return "shares an operand among cores that do not all load the same tiles of it from DRAM";
  }
  return "fits";
}

bool can_fit(const Problem& problem, const TilePlan& plan, const arch::ChipSpec& chip) {
  // A tile of something broadcast takes no memory, but it must still fit the instructions' fields,
  // and its sums stay accurate only while they are no longer than those of a real tile.
  double points = 1;
  double summed = 1;
  for (size_t axis = 0; axis < plan.sizes.size(); ++axis) {
    points *= real(plan.sizes[axis]);
    if (problem.is_reduced(axis)) summed *= real(plan.sizes[axis]);
  }
  return points <= 0x1p36 && summed <= std::min(real(chip.core.scratchpad.size / 4), 0x1p20) &&
         Needs(problem, plan, {}, chip).obstacle() == Obstacle::none;
}

Needs::Needs(const Problem& problem, const TilePlan& plan, const Mapping& mapping,
             const arch::ChipSpec& chip)
    : problem_(problem),
      plan_(plan),
      mapping_(mapping),
      chip_(chip),
      counts_(tiles_per_core(problem, mapping)),
      nesting_(std::ssize(mapping.loops)) {
  for (int operand = 0; operand < std::ssize(plan.operands); ++operand) {
    if (obstacle_ == Obstacle::none) obstacle_ = add_staging(operand);
  }
  if (obstacle_ == Obstacle::none) obstacle_ = add_tiles();
}

int64_t Needs::copies(int tile) const {
  const Tile& room = plan_.tiles[tile];
  const size_t depth = mapping_.depth_of(room.axes);
  if (!room.is_handed_over || depth == 0) return 1;
  if (room.in_accumulators) return mapping_.sums;
  if (tile < std::ssize(plan_.operands) && mapping_.stagings[tile].keep == Keep::scratchpad) {
    return reuses_[tile].tiles;
  }
  return depth == mapping_.loops.size() ? mapping_.copies : 2;
}

bool Needs::has_code_room(int64_t words, int64_t registers) const {
  const bool is_buffered = (words_ + words) * arch::kWordBytes <= chip_.core.instruction_buffer;
  return registers_ + registers <= kKernelRegisters && (nesting_ == 0 || is_buffered) &&
         nesting_ + (words > 0 ? 1 : 0) <= arch::kLoopDepth;
}

Obstacle Needs::add_staging(int operand) {
  const auto [keep, sharers] = mapping_.stagings[operand];
  const Tile& tile = plan_.tiles[operand];
  const Step& load = plan_.steps[operand];
  const Reuse& reuse = reuses_[operand] = reuse_of(mapping_, tile.axes, counts_);
  if (keep != Keep::nowhere) {
    if (!reuse.can_keep) return Obstacle::no_reuse;
    // A semaphore counts the tiles, and a register the sweeps, in multiples of its mask.
    if (reuse.tiles > kMaxKeptTiles || reuse.sweeps > kMaxSweeps) return Obstacle::code;
    words_ += kWordsForKeeping;
    registers_ += kRegistersForKeeping;
    nesting_ = std::max<int64_t>(nesting_, std::ssize(mapping_.loops) + (sharers > 0 ? 2 : 1));
  }
  if (sharers == 0) return keep == Keep::shared_sram ? Obstacle::sharers : Obstacle::none;
  if (problem_.is_looked_up(tile.term)) return Obstacle::sharers;
  if (!load.in_dram || users_of(mapping_, tile.axes) % sharers != 0) return Obstacle::sharers;
  const size_t depth = mapping_.depth_of(tile.axes);
  for (size_t loop = 0; loop < depth && keep == Keep::nowhere; ++loop) {
    const size_t axis = mapping_.loops[loop];
    const int64_t tiles = ceil_div(problem_.kernel.extents[axis], plan_.sizes[axis]);
    if (!contains(tile.axes, axis) && tiles % mapping_.split[axis] != 0) return Obstacle::sharers;
  }

  Multicast& multicast = multicasts_[operand];
  multicast.lead = mapping_.copies - 1;
  multicast.slice_length = slice_length(plan_, operand, sharers, chip_);
  multicast.slice_bytes = arch::round_up(
      multicast.slice_length * plan_.operands[operand].stride * arch::element_bytes(tile.type), 4);
  multicast.slot_bytes = arch::round_up(tile.bytes(), chip_.network.request_size);
  // A sharer stores a slice only after it has seen the others' slices of `lead + 1` tiles before,
  // and they had by then finished with whatever lies another `lead` tiles back.
  multicast.slots = std::min((keep == Keep::shared_sram ? reuse.tiles : 1) + 2 * multicast.lead + 1,
                             reuse.distinct * (keep == Keep::nowhere ? reuse.sweeps : 1));
  multicast.rings = mapping_.cores() / sharers;
  if (real(multicast.slot_bytes) * real(multicast.slots * multicast.rings) >
      real(problem_.sram_room)) {
    return Obstacle::shared_sram;
  }

  const auto loops = static_cast<int64_t>(depth);
  scratchpad_ += multicast.scratchpad_bytes();
  semaphores_ += 1 + sharers;
  registers_ += kRegistersForAMulticast + 3 * loops + std::ssize(plan_.variables);
  words_ += kWordsForAMulticast + load.words + kWordsForAScalar * sharers + kWordsForALoop * loops +
            stepping_words(plan_, loops);
  nesting_ = std::max(nesting_, 2 * loops + 3);
  return Obstacle::none;
}

Obstacle Needs::add_tiles() {
  const int64_t loops = std::ssize(mapping_.loops);
  double scratchpad = real(scratchpad_);
  double accumulators = 0;
  for (int index = 0; index < std::ssize(plan_.tiles); ++index) {
    const Tile& tile = plan_.tiles[index];
    const int64_t count = copies(index);
    (tile.in_accumulators ? accumulators : scratchpad) += real(tile.bytes()) * real(count);
    if (!tile.is_handed_over) continue;
    semaphores_ += 2;
    words_ += kWordsForAHandOver + (count > 2 ? kWordsForALongRing : 0);
    if (count > 2) nesting_ = std::max(nesting_, loops + 1);
  }
  if (accumulators > real(chip_.core.accumulators.size)) return Obstacle::accumulators;
  if (semaphores_ > kKernelSemaphores) return Obstacle::semaphores;
  if (multicasts_[0].sram_bytes() + multicasts_[1].sram_bytes() > problem_.sram_room) {
    return Obstacle::shared_sram;
  }
  if (scratchpad > real(chip_.core.scratchpad.size)) return Obstacle::scratchpad;
  scratchpad_ = static_cast<int64_t>(scratchpad);

  // Each loop may need two registers for its ragged edge.
  registers_ += std::ssize(plan_.variables) + 2 * loops;
  words_ += stepping_words(plan_, loops);
  for (const Step& step : plan_.steps) words_ += step.words;
  return has_code_room(0, 0) ? Obstacle::none : Obstacle::code;
}

}  // namespace tilery::compiler
