#include "price/collectives.hpp"

#include <algorithm>
#include <cmath>

#include "price/link_load.hpp"
#include "price/price.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using Algorithm = CollectiveAlgorithm;
using Method = Algorithm::Method;
using arch::ceil_div;
using ir::Collective;

// The sequencer's cycles to send a tile to one member, with and without loading it, and a signal.
constexpr double kScatterWords = 50;
constexpr double kGatherWords = 30;
constexpr double kMessageWords = 12;
constexpr double kStepWords = 60;
// In a ring, several tiles in a block hide the links' latency, and large ones each tile's signal.
constexpr int64_t kTilesInHop = 4;
constexpr int64_t kMinRingRequests = 8;
constexpr int64_t kMaxRingTile = 64 << 10;
constexpr int64_t kMaxDirectTile = 16 << 10;
constexpr double kMemoryEfficiency = 0.8;
// Of the time for which its tiles leave. A prefetch that overran would hold up its next loads.
constexpr double kIdleShare = 0.8;
// An overlap must save this share of the all-reduce, as its stores slow the product a little.
constexpr double kWorthOverlapping = 0.9;
// Any other algorithm must beat two direct steps clearly, as those round their sums only once.
constexpr double kWorthChanging = 0.97;
// The kernels before a collective are taken to last so long, and hide that much of an announcement.
constexpr double kKernelsBefore = 9000;
// That is not worth holding its memory for if it takes over so many times its latency.
constexpr double kWorthAnnouncing = 20;

/// Sets the cores and the tile for its block.
void divide(Algorithm& algorithm, int64_t members, const arch::ChipSpec& chip) {
  const int64_t request = chip.network.request_size;
  const bool is_ring = algorithm.scatter == Method::ring || algorithm.gather == Method::ring;
  // Directions, and the orders of a torus's dimensions, each get as many cores.
  const int64_t team = (is_ring ? 2 : 1) * (algorithm.row_length > 0 ? 2 : 1);
  int64_t cores = std::min(ceil_div(algorithm.block, request), chip.core.count);
  if (cores > team) cores -= cores % team;
  const int64_t stripe = ceil_div(algorithm.block, cores);

  // The slots of all its tiles lie in half of the scratchpad.
  const int64_t slots = team == 1 ? 2 * members + 12 : 2 * members + 48;
  const int64_t room = std::max<int64_t>(chip.core.scratchpad.size / 2 / slots / 4 * 4, 4);
  const int64_t wanted =
      is_ring ? std::clamp(stripe / kTilesInHop, kMinRingRequests * request, kMaxRingTile)
              : kMaxDirectTile;
  const int64_t granule = room < request ? 4 : request;
  const int64_t most = std::min(wanted, room) / granule * granule;
  algorithm.tile = arch::round_up(ceil_div(stripe, ceil_div(stripe, most)), granule);
  algorithm.cores = std::min(cores, ceil_div(algorithm.block, algorithm.tile));
}

/// The formulas, for one algorithm. A step takes its busiest resource's time, and then a latency.
class StepTimer {
 public:
  StepTimer(const Algorithm& algorithm, bool in_dram, const arch::ChipSpec& chip)
      : algorithm_(algorithm), chip_(chip), in_dram_(in_dram) {
    const int64_t tile = std::min(algorithm.tile, algorithm.block);
    copy_ = price_of(
        {.type = arch::Type::uint8, .size = {tile}, .global_stride = {1}, .local_stride = {1}},
        in_dram, chip);
    packed_ = 1 + real(ceil_div(tile, chip.network.request_size) * chip.links.packet_overhead) /
                      real(tile);
    tiles_ = real(ceil_div(ceil_div(algorithm.block, algorithm.tile), algorithm.cores));
  }

  struct Step {
    Collective groups;
    Method method = Method::direct;
    bool scatters = false;
    double blocks = 1;   ///< that go to each receiver, or make each hop
    double share = 1;    ///< of the cores, which take this step while the others take another
    double addends = 1;  ///< that are summed for what is sent first
  };

  [[nodiscard]] double cycles(const Step& step) const {
    return step.method == Method::ring ? ring(step) : direct(step);
  }

  /// For the links alone.
  [[nodiscard]] double sending(const Step& step, const LinkLoad& load) const {
    return step.blocks * step.share * real(algorithm_.block) * packed_ * load.cycles_per_byte;
  }
  /// For a pass that ends in a store on this chip.
  [[nodiscard]] double keeping(double addends) const {
    return std::max(tiles_ * std::max(copy_.engine * addends, summing(addends)),
                    memory(addends + 1)) +
           summing(addends) + copy_.latency +
           (algorithm_.is_one_shot ? 0 : copy_.latency + kStepWords);
  }
  /// From a store's start to the first load after its signal, without the links.
  [[nodiscard]] double through_chips() const {
    return 6 * real(chip_.network.latency) + real(chip_.shared_sram.latency) + kStepWords;
  }

 private:
  [[nodiscard]] double summing(double addends) const {
    constexpr double kFill = 30;
    const double beats = std::ceil(real(algorithm_.tile) / real(2 * chip_.core.vector.lanes));
    return addends > 1 ? kFill + addends * beats : 0;
  }
  /// To read or write so many blocks.
  [[nodiscard]] double memory(double blocks) const {
    const double tiles = blocks * real(algorithm_.block) / real(algorithm_.tile);
    return in_dram_ ? blocks * real(algorithm_.block) * chip_.clock /
                          (kMemoryEfficiency * chip_.memory_bandwidth())
                    : tiles * copy_.shared_sram;
  }
  /// Until the first tile can be stored.
  [[nodiscard]] double first_tile(double addends) const {
    return copy_.latency + std::max(addends * copy_.engine, memory(addends) / tiles_) +
           summing(addends);
  }

  [[nodiscard]] double direct(const Step& step) const {
    const bool is_send = step.groups.kind == Collective::send;
    const LinkLoad load =
        link_load(step.groups, is_send ? Pattern::onwards : Pattern::to_all, chip_);
    const double members = is_send ? 1 : real(step.groups.chips);
    const double loads = step.addends * (step.scatters ? members : 1);
    // What fits the engine's queue is decoded while it waits: a gather's stores, and the signals.
    const double unqueued = std::max(members - real(chip_.core.queue_depth), 0.0);
    const double each =
        std::max({step.scatters ? members * kScatterWords
                                : (tiles_ * step.blocks > 1 ? members : unqueued) * kGatherWords,
                  std::max(members, loads) * copy_.engine, (members + loads) * copy_.port});
    const double working =
        std::max(step.blocks * tiles_ * each, memory(step.blocks * (members + loads)));
    const double signals = unqueued * kMessageWords;
    // Bytes from further away reach a link later, so a short step leaves it idle for them.
    const double queued = sending(step, load);
    const double own = queued * load.first_hop / load.cycles_per_byte;
    const double spread =
        std::min(queued - own, load.longest) / (1 + queued / (4 * load.longest + 1));
    return first_tile(step.addends) + std::max(queued - spread, working) + signals + load.longest +
           through_chips();
  }

  [[nodiscard]] double ring(const Step& step) const {
    const LinkLoad load = link_load(
        step.groups, algorithm_.cores > 1 ? Pattern::both_ways : Pattern::forwards, chip_);
    const double hops = real(step.groups.chips - 1);
    const double addends = step.scatters ? step.addends + 1 : 1;
    const double tiles = step.blocks * tiles_;
    // A core sends nothing while it signals, and only others that share its link can fill the gap.
    const double sharers = std::max(real(algorithm_.cores) * step.share / 2, 1.0);
    const double gap = real(chip_.network.latency) * std::min(8 / (sharers * sharers), 4.0);
    const double each = std::max({sending(step, load) / tiles + gap, memory(addends + 1) / tiles_,
                                  addends * copy_.engine + copy_.latency, summing(addends)});
    const double passing = first_tile(addends) + sending(step, load) / tiles + through_chips();
    // A tile meets every link but one. Either it, or the stream of tiles, sets the pace.
    const double latencies = std::max(hops * load.mean, load.longest);
    return first_tile(step.addends) - first_tile(addends) +
           std::max(latencies + hops * passing + (tiles - 1) * each,
                    load.longest + passing + (hops * tiles - 1) * each);
  }

  const Algorithm& algorithm_;
  const arch::ChipSpec& chip_;
  bool in_dram_;
  Price copy_;     // of a tile
  double packed_;  // bytes on a link for each of a tile's
  double tiles_;   // of a block, on the busiest core
};

bool is_in_dram(int64_t bytes, const arch::ChipSpec& chip) {
  return chip.has_dram() && 2 * bytes > chip.shared_sram.size;
}

/// The scatters and the gathers of the cores that take these dimensions in this order.
double stepping_cycles(const Algorithm& algorithm, const StepTimer& timer,
                       const std::vector<Collective>& dimensions, double share) {
  const Collective::Kind kind = dimensions.front().kind;
  const bool gathers = kind == Collective::all_reduce || kind == Collective::all_gather;
  const auto blocks = [&](size_t i) { return i + 1 < dimensions.size() ? dimensions[1].chips : 1; };
  double cycles = 0;
  double addends = 1;
  for (size_t i = 0; kind != Collective::all_gather && i < dimensions.size(); ++i) {
    cycles += timer.cycles({dimensions[i], algorithm.scatter, !algorithm.is_one_shot,
                            real(blocks(i)), share, addends});
    addends = algorithm.scatter == Method::ring ? addends + 1 : real(dimensions[i].chips);
  }
  if (kind == Collective::reduce_scatter || algorithm.is_one_shot)
    return cycles + timer.keeping(addends);
  for (size_t i = dimensions.size(); gathers && i-- > 0; addends = 1) {
    cycles +=
        timer.cycles({dimensions[i], algorithm.gather, false, real(blocks(i)), share, addends});
  }
  return cycles;
}

Algorithm priced(Algorithm algorithm, const Collective& collective, int64_t bytes,
                 const arch::ChipSpec& chip) {
  const int64_t members = collective.chips;
  const bool is_whole = algorithm.is_one_shot || collective.kind == Collective::send;
  algorithm.block = is_whole ? bytes : ceil_div(bytes, members);
  if (collective.kind == Collective::all_reduce && !is_whole) {
    const int64_t request = chip.network.request_size;
    algorithm.block = arch::round_up(algorithm.block, algorithm.block > request ? request : 4);
  }
  std::vector<Collective> dimensions = {collective};
  if (const int64_t row = algorithm.row_length; row > 0) {
    dimensions = {
        {collective.kind, row, collective.stride, collective.working_chips},
        {collective.kind, members / row, collective.stride * row, collective.working_chips}};
  }
  divide(algorithm, members, chip);
  if (collective.kind == Collective::all_reduce || collective.kind == Collective::reduce_scatter) {
    const int64_t later = std::max(dimensions.front().chips, dimensions.back().chips);
    algorithm.inbox = (members + (dimensions.size() > 1 ? later : 0)) * algorithm.block;
  }

  const StepTimer timer(algorithm, is_in_dram(std::max(bytes, algorithm.inbox), chip), chip);
  const bool has_teams = dimensions.size() > 1 && algorithm.cores > 2;
  algorithm.cycles = stepping_cycles(algorithm, timer, dimensions, has_teams ? 0.5 : 1);
  if (has_teams) {
    algorithm.cycles = std::max(
        algorithm.cycles, stepping_cycles(algorithm, timer, {dimensions[1], dimensions[0]}, 0.5));
  }
  if (has_teams && algorithm.scatter == Method::direct) {
    // Each dimension's links carry one team's long step and the other's short one.
    const double halves = collective.kind == Collective::all_reduce ? 2 : 1;
    for (const Collective& each : dimensions) {
      const double blocks = real(members / each.chips + 1);
      const double busy = timer.cycles({each, Method::direct, true, blocks, 0.5});
      algorithm.cycles = std::max(algorithm.cycles, halves * (busy + timer.through_chips()));
    }
  }
  const bool is_direct = algorithm.scatter == Method::direct;
  const Pattern pattern = collective.kind == Collective::send ? Pattern::onwards
                          : is_direct                         ? Pattern::to_all
                                                              : Pattern::forwards;
  const LinkLoad load = link_load(dimensions.front(), pattern, chip);
  algorithm.idle = algorithm.latency = load.longest;
  if (is_direct && algorithm.block <= algorithm.cores * algorithm.tile)
    algorithm.idle += kIdleShare * timer.sending({}, load);
  algorithm.announces_early = algorithm.cycles < kWorthAnnouncing * algorithm.latency;
  algorithm.cycles +=
      std::max(algorithm.latency - (algorithm.announces_early ? kKernelsBefore : 0), 0.0);
  return algorithm;
}

}  // namespace

Algorithm choose_algorithm(const Collective& collective, int64_t bytes,
                           const arch::ChipSpec& chip) {
  bytes = std::max<int64_t>(bytes, 1);
  Collective asked = collective;
  if (asked.kind == Collective::receive) asked.kind = Collective::send;
  Algorithm best = priced({}, asked, bytes, chip);
  const double to_beat = kWorthChanging * best.cycles;
  if (asked.kind == Collective::send || asked.kind == Collective::all_to_all) return best;
  const auto consider = [&](const Algorithm& other) {
    const Algorithm found = priced(other, asked, bytes, chip);
    if (found.cycles < std::min(best.cycles, to_beat)) best = found;
  };
  if (asked.kind == Collective::all_reduce) consider({.is_one_shot = true});
  if (asked.chips > 2) consider({Method::ring, Method::ring});
  if (const int64_t row = members_in_row(asked, chip); row > 0) {
    consider({.row_length = row});
    consider({Method::ring, Method::ring, false, row});
  }
  return best;
}

double collective_cycles(const Collective& collective, int64_t bytes, const arch::ChipSpec& chip) {
  if (collective.kind == Collective::receive || bytes == 0) return 0;
  return choose_algorithm(collective, bytes, chip).cycles;
}

std::optional<Algorithm> overlapped_algorithm(const Collective& collective, int64_t bytes,
                                              int64_t block, double product_cycles,
                                              const arch::ChipSpec& chip) {
  const LinkLoad load = link_load(collective, Pattern::to_all, chip);
  // The product's last tiles leave after it. In 16 bits, they take about a sixth of its
  // accumulators' bytes.
  const double last_share =
      std::min(real(chip.core.count * chip.core.accumulators.size) / 6 / real(bytes), 1.0);
  const double rounds = real(ceil_div(bytes, block * collective.chips));
  Algorithm best;
  for (const Method method : {Method::direct, Method::ring}) {
    // The cores divide the rounds of blocks, so a tile is as much of a block as fits.
    Algorithm algorithm{.gather = method, .block = block * chip.core.count};
    divide(algorithm, collective.chips, chip);
    algorithm.cores = chip.core.count;
    const StepTimer timer(algorithm, is_in_dram(bytes, chip), chip);
    const StepTimer::Step step{collective, method,
                               false,      std::ceil(rounds / real(algorithm.cores)),
                               1,          real(collective.chips)};
    const double sending = timer.sending(step, load);
    algorithm.cycles = std::max(sending - product_cycles, last_share * sending) + load.longest +
                       timer.through_chips() + timer.cycles(step);
    algorithm.block = block;
    algorithm.idle = algorithm.latency = load.longest;
    if (best.cycles == 0 || algorithm.cycles < best.cycles) best = algorithm;
  }
  // It is not chosen for a gain that the formulas' errors could undo.
  if (best.cycles > kWorthOverlapping * collective_cycles(collective, bytes, chip))
    return std::nullopt;
  return best;
}

double collective_cycles_after_product(const Collective& collective, int64_t bytes,
                                       double product_cycles, const arch::ChipSpec& chip) {
  if (collective.kind == Collective::all_reduce) {
    const auto overlapped =
        overlapped_algorithm(collective, bytes, kMaxDirectTile, product_cycles, chip);
    if (overlapped) return overlapped->cycles;
  }
  return collective_cycles(collective, bytes, chip);
}

}  // namespace tilery::compiler
