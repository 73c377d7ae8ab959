#include "cost/forecast.hpp"

#include <algorithm>

#include "tilery/arch/noc.hpp"

namespace tilery::compiler {
namespace {

using arch::Engine;

// Resources overlap, though never perfectly, and worst when two are nearly as busy as each other.
// These shares of each one's time are added to the busiest one's: the first always, which settles
// ties in favour of less traffic, and the second in full only as it draws level.
constexpr double kOverlapLoss = 0.01;
constexpr double kRivalryLoss = 0.13;
// DRAM answers in fits, around refreshes and writes, and only the tiles loaded ahead smooth that
// out. With one of them, this share of the time that loads and arithmetic could overlap is lost.
constexpr double kJitterLoss = 0.12;
// This share of the arithmetic's waits is not made up, even when another resource is the busiest.
constexpr double kStallLoss = 0.5;
// The first tiles compete with the next ones, so they take this much longer than they would alone.
constexpr double kCrowdedStart = 1.55;
// Cores gather in step, and for this share of the time DRAM has nothing left to do.
constexpr double kIdleWhileGathering = 0.08;
// The sequencer's cycles for a multicast's scalars, and for each of its signals.
constexpr double kMulticastWords = 70;
constexpr double kSignalWords = 5;
// A tile of a direct multicast crosses the network six times: as four signals, as slices, and as
// their answers. The store engine waits for all but the last two.
constexpr double kMulticastSignals = 4;
constexpr double kMulticastCrossings = 6;
constexpr double kMulticastWaits = 4;

/// The cycles in which resources get through this much work each.
double overlapped(const Load& load) {
  const double peak = std::ranges::max(load);
  if (peak <= 0) return 0;
  double cycles = peak * (1 - kOverlapLoss - kRivalryLoss);
  for (int resource = 0; resource < kResources; ++resource) {
    // A copy engine is busy whenever the port or the memory is, so it is no rival to them.
    const bool is_copy = resource == Engine::load || resource == Engine::store;
    const double each = std::max(load[resource], 0.0);
    const double level = each / peak;
    if (!is_copy) cycles += each * (kOverlapLoss + kRivalryLoss * level * level * level);
  }
  return std::max(cycles, peak);
}

}  // namespace

double CostModel::side_by_side(double arithmetic, double dram) {
  const auto [less, more] = std::minmax(arithmetic, dram);
  if (less <= 0) return more;
  const double level = less / more;
  return more + less * (kOverlapLoss + kRivalryLoss * level * level * level);
}

CostModel::Forecast::Forecast(const CostModel& model, bool counts_traffic)
    : Totals(model.loops().totals),
      model_(model),
      program_(model.program_),
      loops_(model.loops()),
      counts_traffic_(counts_traffic) {
  for (size_t i = 0; i < loops_.ops.size(); ++i) {
    const tile::Op& op = program_.ops[i];
    if (op.engine == Engine::load && op.writes >= 0) add_load(op, model.prices_[i], loops_.ops[i]);
  }
}

double CostModel::Forecast::floor() const {
  Load work = always;
  for (int resource = 0; resource < kResources; ++resource) {
    for (const Load& load : first_sweep_) work[resource] += load[resource];
    work[resource] -= head_[resource];
  }
  return kCrowdedStart * std::ranges::max(head_) + multicast_latency_ + Totals::floor(work);
}

Cost CostModel::Forecast::cost() const {
  const double iterations = repeats[innermost];
  double steady = 0;
  for (size_t fetching = 0; fetching < size_t{1} << kept_; ++fetching) {
    steady += overlapped(regime(fetching));
  }
  const double arithmetic = std::max(always[Engine::matrix] - tail[Engine::matrix],
                                     always[Engine::vector] - tail[Engine::vector]);
  const double stalled = stalls((steady + alone[Engine::matrix]) / iterations);
  steady = std::max({steady + kStallLoss * stalled, arithmetic + stalled, turnover()});
  // Software pipelining gives each load an iteration more, which is enough for the jitter.
  if (iterations > ahead_ && !is_pipelined) {
    double dram = always[kDram];
    for (const Load& load : first_sweep_) dram += load[kDram];
    steady += kJitterLoss * std::min(dram, arithmetic) / (ahead_ - 1);
  }
  const double leaving = way_out();
  const double spare = std::max(alone[Engine::matrix], alone[Engine::vector]) - loading_[innermost];
  return {.cycles = kCrowdedStart * std::ranges::max(head_) + multicast_latency_ + steady +
                    messages + leaving + kSequencerWeight * always[kSequencer],
          .after_loading = leaving + (std::min(ahead_, iterations) - 1) * std::max(spare, 0.0),
          .traffic = traffic};
}

void CostModel::Forecast::charge(Load& load, Engine::Code engine, const Price& price, Runs runs) {
  loops_.add(load, engine, price, runs);
  if (counts_traffic_) loops_.add(traffic, price, runs);
}

void CostModel::Forecast::add_load(const tile::Op& op, const OpPrice& priced,
                                   const Loops::OpRuns& counted) {
  const auto& [depth, whole, runs] = counted;
  const tile::Tile& tile = program_.tiles[op.writes];
  const Runs sweeps = loops_.repeats(op.kept);
  const auto fetched = [&](Runs all) {
    return op.kept == 0 ? all : Runs{all.most / sweeps.most, all.mean / sweeps.mean};
  };
  const bool is_apart = op.kept != 0 && kept_ < kMaxKept;
  if (is_apart) first_share_[kept_] = 1 / sweeps.most;
  Load& load = is_apart ? first_sweep_[kept_++] : always;
  const tile::Multicast& multicast = op.multicast;
  if (!multicast.has_ring() && depth == innermost && tile.is_handed_over() && op.kept == 0 &&
      tile.slots > 1) {
    ahead_ = std::min(ahead_, real(tile.slots));
  }
  if (multicast.is_direct()) return add_multicast(op, priced, counted, sweeps, load);
  if (multicast.sharers == 0) {
    charge(load, Engine::load, priced.full, fetched(runs));
    // What only the epilogue reads arrives while the first products are made.
    if (priced.is_awaited) loops_.add(head_, Engine::load, priced.full, {1, 1});
    loading_[depth] += loops_.alone(priced.full) / sweeps.most;
    return;
  }

  const auto& [fetch, publish, gather] = model_.multicast_price(op);
  const Runs slices = fetched(whole);
  const double sharers = real(multicast.sharers);
  charge(load, Engine::load, fetch, fetched(runs));
  charge(load, Engine::store, publish, slices);
  load[Engine::store] += slices.most * (publish.latency + sharers);
  load[kSequencer] += slices.most * (priced.words + kMulticastWords + kSignalWords * sharers);
  const bool stays_in_sram = op.kept != tile.kept;
  Load& gathering = stays_in_sram ? always : load;
  const Runs gathers = stays_in_sram ? whole : slices;
  charge(gathering, Engine::load, gather, gathers);
  gathering[kDram] += kIdleWhileGathering * gathers.most * gather.engine;
  ahead_ = std::min(ahead_, real(multicast.lead + 1));
  const double ahead = std::min(real(multicast.lead + 1), slices.most);
  loops_.add(head_, Engine::load, fetch, {ahead, ahead});
  loops_.add(head_, Engine::load, gather, {1, 1});
  loading_[depth] += (loops_.alone(fetch) + loops_.alone(gather)) / sweeps.most;
  const double passing =
      publish.engine + publish.latency + gather.latency + real(model_.chip_.network.latency);
  multicast_latency_ = std::max(multicast_latency_, passing - (ahead - 1) * loops_.alone(fetch));
  multicast_share_ = std::max(multicast_share_, 1 / sweeps.most);
  if (depth == innermost) multicast_delay_ = std::max(multicast_delay_, passing + gather.engine);
}

void CostModel::Forecast::add_multicast(const tile::Op& op, const OpPrice& priced,
                                        const Loops::OpRuns& counted, Runs sweeps, Load& load) {
  const auto& [depth, whole, runs] = counted;
  const auto& [fetch, sent, received] = model_.multicast_price(op);
  const Runs tiles{whole.most / sweeps.most, whole.mean / sweeps.mean};
  charge(load, Engine::load, fetch, {runs.most / sweeps.most, runs.mean / sweeps.mean});
  // No slice is answered much before the last has arrived, so the store engine waits for them all.
  charge(load, Engine::store, received, tiles);
  load[Engine::store] += tiles.most * kMulticastWaits * received.latency;
  load[kPort] += tiles.most * sent.port;
  load[kSequencer] +=
      tiles.most * (priced.words + kMulticastWords + kMulticastSignals * kSignalWords);
  // Rows and columns each carry one operand, so a link has half of the sum.
  const arch::ChipSpec& chip = model_.chip_;
  load[kNoc] += tiles.most * received.bytes.scratchpad / real(chip.network.port_width) / 2 *
                arch::NocTopology::of(chip).multicast_load(chip, op.multicast.sharers,
                                                           op.multicast.core_stride);

  const double passing = received.engine + kMulticastCrossings * received.latency;
  const double ahead = std::min(real(op.multicast.lead + 1), tiles.most);
  loops_.add(head_, Engine::load, fetch, {ahead, ahead});
  loading_[depth] += (loops_.alone(fetch) + passing) / sweeps.most;
  multicast_latency_ = std::max(multicast_latency_, passing);
  multicast_share_ = std::max(multicast_share_, 1 / sweeps.most);
  if (depth != innermost) return;
  multicast_delay_ = std::max(multicast_delay_, passing);
  multicast_lead_ = std::min(multicast_lead_, real(op.multicast.lead));
}

Load CostModel::Forecast::regime(size_t fetching) const {
  double share = 1;
  for (size_t i = 0; i < kept_; ++i) {
    share *= contains(fetching, i) ? first_share_[i] : 1 - first_share_[i];
  }
  Load load{};
  for (int resource = 0; resource < kResources; ++resource) {
    double& each = load[resource] = always[resource] * share;
    for (size_t i = 0; i < kept_; ++i) {
      if (contains(fetching, i)) each += first_sweep_[i][resource] * share / first_share_[i];
    }
    if (fetching == first_axes(kept_)) each -= head_[resource];
    // The last store is a small part of each regime's share, and of none but the last in truth.
    each -= tail[resource] * (resource != Engine::matrix ? share : fetching == 0 ? 1 : 0);
  }
  return load;
}

double CostModel::Forecast::stalls(double iteration) const {
  double cycles = 0;
  // A load outside the innermost loop hides only in what the loaded iterations leave spare.
  const double slack = (ahead_ - 1) * iteration - loading_[innermost];
  for (size_t depth = 1; depth < innermost; ++depth) {
    cycles += (repeats[depth] - 1) * std::max(loading_[depth] - slack, 0.0);
  }
  // Software pipelining gives each engine other work meanwhile, but for what a short iteration
  // lacks.
  if (is_pipelined) return cycles + std::min(ragged[Engine::matrix], ragged[Engine::vector]);
  // Measured: the arrays lose about their latency whenever an outer loop changes one of their
  // tiles.
  size_t outer = 0;
  for (size_t number = 0; number < program_.tiles.size(); ++number) {
    const tile::Tile& tile = program_.tiles[number];
    const auto& [depth, results, writing, reading] = loops_.tiles[number];
    if (depth < innermost && (tile.in_accumulators || tile.reader == Engine::matrix))
      outer = std::max(outer, depth);
    if (!tile.in_accumulators) continue;
    // With one slot the arrays wait while it is read.
    double wait = tile.slots > 1 ? 0 : latency[Engine::matrix] + reading;
    // A multicast's slices wait for the result's store, and that for the vector engine.
    if (multicast_delay_ > 0) {
      const double late = latency[Engine::matrix] + alone[Engine::vector] + alone[Engine::store] +
                          latency[Engine::store] + multicast_delay_ -
                          std::min(ahead_ - 1, multicast_lead_) * iteration;
      wait = std::max(wait, late * multicast_share_ / (depth == innermost ? ahead_ : 1));
    }
    cycles += (results - 1) * std::max(wait, 0.0);
  }
  return cycles + (repeats[outer] - 1) * latency[Engine::matrix];
}

double CostModel::Forecast::turnover() const {
  double slowest = 0;
  for (size_t number = 0; number < program_.tiles.size(); ++number) {
    const tile::Tile& tile = program_.tiles[number];
    const auto& [depth, fills, writing, reading] = loops_.tiles[number];
    if (!tile.is_handed_over() || tile.kept != 0) continue;
    // The load engine works in order, so the other loads of the loop come between.
    const double filling = tile.writer == Engine::load ? loading_[depth] : writing;
    const double round = filling + latency[tile.writer] + reading + latency[tile.reader];
    slowest = std::max(slowest, (fills - 1) * round / real(tile.slots));
  }
  return slowest;
}

}  // namespace tilery::compiler
