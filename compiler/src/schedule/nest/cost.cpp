#include "schedule/nest/cost.hpp"

#include <algorithm>
#include <cmath>

#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using arch::Engine;
using arch::Operand;
using Keep = Staging::Keep;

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
// This share of the sequencer's time is added, so that of two equals the shorter run is simulated.
constexpr double kSequencerWeight = 0.05;
// The sequencer's cycles for each step's ring and loop, and for a multicast's bookkeeping.
constexpr double kStepWords = 9;
constexpr double kMulticastWords = 50;
constexpr double kSignalWords = 5;

enum Resource { kPort = arch::kEngines, kDram, kSharedSram, kSequencer, kResources };
using Load = std::array<double, kResources>;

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

/// A kernel is a pipeline: the first tiles' loads, then the busiest resource's work, then the last
/// tile's way out. A kept operand is loaded only in its first sweep, so that and the later sweeps
/// have bottlenecks of their own.
class CostModel::Forecast {
 public:
  Forecast(const CostModel& model, const Mapping& mapping, const Needs& needs)
      : model_(model),
        plan_(model.plan_),
        mapping_(mapping),
        needs_(needs),
        cores_(real(mapping.cores())),
        innermost_(mapping.loops.size()) {
    for (size_t loop = 0; loop < innermost_; ++loop) {
      const size_t axis = mapping.loops[loop];
      repeats_[loop + 1] = repeats_[loop] * real(needs.counts()[loop]);
      mean_repeats_[loop + 1] =
          mean_repeats_[loop] * real(model.counts_[axis]) / real(mapping.split[axis]);
    }
    for (int step = 0; step < std::ssize(plan_.steps); ++step) add_step(step);
  }

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

  [[nodiscard]] double cycles_after_loading() const {
    const double ahead = std::min(real(mapping_.copies), repeats_[innermost_]);
    const double spare =
        std::max(alone_[Engine::matrix], alone_[Engine::vector]) - loading_[innermost_];
    return way_out() + (ahead - 1) * std::max(spare, 0.0);
  }

  [[nodiscard]] double cycles() const {
    double steady = 0;
    for (int fetching = 0; fetching < 4; ++fetching) steady += overlapped(regime(fetching));
    const double iteration = (steady + alone_[Engine::matrix]) / repeats_[innermost_];
    const double arithmetic = std::max(always_[Engine::matrix] - tail_[Engine::matrix],
                                       always_[Engine::vector] - tail_[Engine::vector]);
    const double stalled = stalls(iteration);
    steady = std::max({steady + kStallLoss * stalled, arithmetic + stalled, turnover()});
    if (repeats_[innermost_] > real(mapping_.copies)) {
      const double dram = always_[kDram] + first_sweep_[0][kDram] + first_sweep_[1][kDram];
      steady += kJitterLoss * std::min(dram, arithmetic) / real(mapping_.copies - 1);
    }
    return kCrowdedStart * std::ranges::max(head_) + multicast_latency_ + steady + way_out() +
           kSequencerWeight * always_[kSequencer];
  }

 private:
  /// How often a step runs, in full tiles: on the busiest core, and on average.
  struct Runs {
    double most = 1;
    double mean = 1;
  };

  void add(Load& load, Engine::Code engine, const Price& price, Runs runs) const {
    load[engine] += runs.most * price.engine;
    load[kPort] += runs.most * price.port;
    load[kDram] += runs.mean * price.dram * cores_;
    load[kSharedSram] += runs.mean * price.shared_sram * cores_;
  }

  void charge(Load& load, Engine::Code engine, const Price& price, Runs runs) {
    add(load, engine, price, runs);
    traffic_.dram += runs.mean * cores_ * price.bytes.dram;
    traffic_.shared_sram += runs.mean * cores_ * price.bytes.shared_sram;
    traffic_.scratchpad += runs.mean * cores_ * price.bytes.scratchpad;
    traffic_.accumulators += runs.mean * cores_ * price.bytes.accumulators;
  }

  /// With every core doing the same, and nothing else under way.
  [[nodiscard]] double alone(const Price& price) const {
    return std::max({price.engine, price.dram * cores_, price.shared_sram * cores_});
  }

  void add_step(int index) {
    const Step& step = plan_.steps[index];
    const Price& price = model_.prices_[index].full;
    const size_t depth = mapping_.depth_of(step.axes);
    const Runs whole{repeats_[depth], mean_repeats_[depth]};
    Runs runs = whole;
    Runs last;
    for (const auto& [axis, share] : model_.prices_[index].shares) {
      const double part = model_.busiest_share(axis, mapping_.split[axis], share);
      runs.most *= part;
      runs.mean *= share;
      if (part < 1) last.most *= 1 - (1 - share) * real(model_.counts_[axis]);
    }
    always_[kSequencer] += whole.most * (real(step.words) + kStepWords);
    latency_[step.engine] = std::max(latency_[step.engine], price.latency);
    if (step.engine != Engine::load) {
      charge(always_, step.engine, price, runs);
      add(tail_, step.engine, price, {last.most, last.most});
      alone_[step.engine] += alone(price) * runs.most / whole.most;
      last_[step.engine] += alone(price) * last.most;
      return;
    }

    const bool is_operand = index < std::ssize(plan_.operands);
    const auto [keep, sharers] = is_operand ? mapping_.stagings[index] : Staging{};
    const double sweeps = keep == Keep::nowhere ? 1 : real(needs_.reuse(index).sweeps);
    const auto fetched = [&](Runs all) {
      double mean_sweeps = 1;
      if (keep != Keep::nowhere) {
        const Reuse& reuse = needs_.reuse(index);
        mean_sweeps = mean_repeats_[reuse.end] / mean_repeats_[reuse.begin];
      }
      return Runs{all.most / sweeps, all.mean / mean_sweeps};
    };
    Load& load = keep == Keep::nowhere ? always_ : first_sweep_[index];
    if (keep != Keep::nowhere) first_share_[index] = 1 / sweeps;
    if (sharers == 0) {
      charge(load, Engine::load, price, fetched(runs));
      // What only the epilogue reads arrives while the first products are made.
      if (step.is_early) add(head_, Engine::load, price, {});
      loading_[depth] += alone(price) / sweeps;
      return;
    }
    const MulticastPrice& multicast = model_.multicast_price(index, sharers);
    const Runs slices = fetched(whole);
    charge(load, Engine::load, multicast.fetch, fetched(runs));
    charge(load, Engine::store, multicast.publish, slices);
    load[Engine::store] += slices.most * (multicast.publish.latency + real(sharers));
    load[kSequencer] +=
        slices.most * (real(step.words) + kMulticastWords + kSignalWords * real(sharers));
    Load& gathering = keep == Keep::shared_sram ? always_ : load;
    const Runs gathers = keep == Keep::shared_sram ? whole : slices;
    charge(gathering, Engine::load, multicast.gather, gathers);
    gathering[kDram] += kIdleWhileGathering * gathers.most * multicast.gather.engine;
    const double ahead = std::min(real(mapping_.copies), slices.most);
    add(head_, Engine::load, multicast.fetch, {ahead, ahead});
    add(head_, Engine::load, multicast.gather, {});
    loading_[depth] += (alone(multicast.fetch) + alone(multicast.gather)) / sweeps;
    const double passing = multicast.publish.engine + multicast.publish.latency +
                           multicast.gather.latency + real(model_.chip_.network.latency);
    multicast_latency_ =
        std::max(multicast_latency_, passing - (ahead - 1) * alone(multicast.fetch));
    if (depth == innermost_)
      multicast_delay_ = std::max(multicast_delay_, passing + multicast.gather.engine);
  }

  /// From the last load to the end of the barrier, which crosses the network and returns.
  [[nodiscard]] double way_out() const {
    double cycles = 2 * real(model_.chip_.network.latency);
    for (int engine = 0; engine < arch::kEngines; ++engine)
      cycles += last_[engine] + latency_[engine];
    return cycles;
  }

  /// The work of the sweeps in which the operands with these bits, and no others, are fetched.
  [[nodiscard]] Load regime(int fetching) const {
    std::array<double, 2> shares{};
    int last = 0;
    for (int operand = 0; operand < 2; ++operand) {
      const double first = first_share_[operand];
      shares[operand] = (fetching >> operand & 1) != 0 ? first : 1 - first;
      if (first == 1) last |= 1 << operand;
    }
    Load load{};
    if (shares[0] * shares[1] == 0) return load;
    for (int resource = 0; resource < kResources; ++resource) {
      double& each = load[resource] = always_[resource] * shares[0] * shares[1];
      if ((fetching & 1) != 0) each += first_sweep_[0][resource] * shares[1];
      if ((fetching & 2) != 0) each += first_sweep_[1][resource] * shares[0];
      if (fetching == 3) each -= head_[resource];
      // The last store is a small part of each regime's share, and of none but the last in truth.
      const bool is_spread = resource != Engine::matrix;
      each -= tail_[resource] * (is_spread ? shares[0] * shares[1] : fetching == last ? 1 : 0);
    }
    return load;
  }

  /// Cycles that the arithmetic waits for copies that queue behind others.
  [[nodiscard]] double stalls(double iteration) const {
    double cycles = 0;
    // A load outside the innermost loop hides only in what the loaded iterations leave spare.
    const double slack = real(mapping_.copies - 1) * iteration - loading_[innermost_];
    for (size_t depth = 1; depth < innermost_; ++depth) {
      cycles += (repeats_[depth] - 1) * std::max(loading_[depth] - slack, 0.0);
    }
    if (plan_.operands.empty()) return cycles;
    const size_t depth = mapping_.depth_of(plan_.steps.back().axes);
    const double results = repeats_[depth] - 1;
    // The array drains whenever a tile is handed over beside a loop.
    size_t deepest = depth < innermost_ ? depth : 0;
    for (int operand = 0; operand < 2; ++operand) {
      const size_t own = mapping_.depth_of(plan_.tiles[operand].axes);
      if (own < innermost_) deepest = std::max(deepest, own);
    }
    cycles += (repeats_[deepest] - 1) * latency_[Engine::matrix];
    const double reading = latency_[Engine::matrix] + alone_[Engine::vector];
    double wait = mapping_.sums == 1 ? reading : 0;
    // A multicast's slices wait for the result's store, and that for the vector engine.
    if (multicast_delay_ > 0) {
      const double chain =
          reading + alone_[Engine::store] + latency_[Engine::store] + multicast_delay_;
      const double late = chain - real(mapping_.copies - 1) * iteration;
      const double share = std::max(mapping_.stagings[0].sharers > 0 ? first_share_[0] : 0,
                                    mapping_.stagings[1].sharers > 0 ? first_share_[1] : 0);
      wait = std::max(wait, late * share / (depth == innermost_ ? real(mapping_.copies) : 1));
    }
    return cycles + results * wait;
  }

  /// A tile's copies go round from its writer to its readers and back no faster than this.
  [[nodiscard]] double turnover() const {
    const Engine::Code user = plan_.operands.empty() ? Engine::vector : Engine::matrix;
    const double out = alone_[Engine::store] + latency_[Engine::store];
    const double used =
        always_[user] > 0 ? always_[user] / repeats_[innermost_] + latency_[user] : out;
    const double in = loading_[innermost_] + latency_[Engine::load] + used;
    const size_t depth = mapping_.depth_of(plan_.steps.back().axes);
    const double copies = depth == innermost_ ? real(mapping_.copies) : 2;
    const double summing = always_[Engine::matrix] / repeats_[depth] + latency_[Engine::matrix];
    return std::max({(repeats_[innermost_] - 1) * in / real(mapping_.copies),
                     (repeats_[depth] - 1) * (alone_[Engine::vector] + out) / copies,
                     (repeats_[depth] - 1) * (summing + alone_[Engine::vector]) / 2});
  }

  const CostModel& model_;
  const TilePlan& plan_;
  const Mapping& mapping_;
  const Needs& needs_;
  double cores_;
  size_t innermost_;
  // Of the body at each depth.
  std::array<double, arch::kLoopDepth + 1> repeats_{1};
  std::array<double, arch::kLoopDepth + 1> mean_repeats_{1};
  std::array<double, arch::kLoopDepth + 1> loading_{};

  Load always_{};
  std::array<Load, 2> first_sweep_{};
  std::array<double, 2> first_share_{1, 1};     // of the sweeps that fetch each operand
  Load head_{};                                 // before the first arithmetic
  Load tail_{};                                 // after the last load
  std::array<double, arch::kEngines> alone_{};  // for the mean tile
  std::array<double, arch::kEngines> last_{};   // for the last, which may be ragged
  std::array<double, arch::kEngines> latency_{};
  double multicast_latency_ = 0;  // that the first tile cannot hide
  double multicast_delay_ = 0;    // from a slice's store to its tile's arrival
  Traffic traffic_;
};

CostModel::CostModel(const Problem& problem, const TilePlan& plan, const arch::ChipSpec& chip)
    : problem_(problem), plan_(plan), chip_(chip) {
  const Shape& extents = problem.kernel.extents;
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    counts_.push_back(ceil_div(extents[axis], plan.sizes[axis]));
  }
  Shape sizes = plan.sizes;
  prices_.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    StepPrice priced{price(step, sizes)};
    for (size_t axis = 0; axis < problem.rank(); ++axis) {
      if (!contains(step.axes, axis) || extents[axis] % plan.sizes[axis] == 0) continue;
      sizes[axis] = extents[axis] % plan.sizes[axis];
      const double saved = 1 - price(step, sizes).engine / priced.full.engine;
      priced.shares.emplace_back(axis, 1 - saved / real(counts_[axis]));
      sizes[axis] = plan.sizes[axis];
    }
    prices_.push_back(std::move(priced));
  }
}

Price CostModel::price(const Step& step, const Shape& sizes) const {
  if (const auto* copy = std::get_if<arch::CopyFields<Operand>>(&step.fields)) {
    return price_of(plan_.first(*copy, sizes), step.in_dram, chip_);
  }
  if (const auto* matmul = std::get_if<arch::MatmulFields<Operand>>(&step.fields)) {
    return price_of(plan_.first(*matmul, sizes), chip_);
  }
  const auto& vector = std::get<arch::VectorFields<Operand>>(step.fields);
  return price_of(plan_.first(vector, sizes), *step.program, chip_);
}

const CostModel::MulticastPrice& CostModel::multicast_price(int operand, int64_t sharers) const {
  const auto [entry, is_new] = multicasts_.try_emplace({operand, sharers});
  if (!is_new) return entry->second;
  const Outermost& outermost = plan_.operands[operand];
  const int64_t length = std::min(slice_length(plan_, operand, sharers, chip_), outermost.length);
  arch::Copy slice =
      plan_.first(std::get<arch::CopyFields<Operand>>(plan_.steps[operand].fields), plan_.sizes);
  slice.size[outermost.dimension] = length;
  const auto flat = [&](int64_t elements) {
    return price_of(
        {.type = slice.type, .size = {elements}, .global_stride = {1}, .local_stride = {1}}, false,
        chip_);
  };
  Price fetch = price_of(slice, true, chip_);
  // The last sharers' slices may be shorter, or empty.
  const double filled = real(outermost.length) / real(length * sharers);
  fetch.dram *= filled;
  fetch.bytes.dram *= filled;
  return entry->second = {fetch, flat(length * outermost.stride),
                          flat(plan_.tiles[operand].elements)};
}

double CostModel::busiest_share(size_t axis, int64_t split, double share) const {
  // The last core has the ragged tile, and is the first to get one more tile than the others.
  if (split > 1 && counts_[axis] % split != 1) return 1;
  return 1 - (1 - share) * real(counts_[axis]) / real(ceil_div(counts_[axis], split));
}

double CostModel::floor(const std::vector<int64_t>& split) const {
  std::array<double, arch::kEngines> busy{};
  for (size_t i = 0; i < prices_.size(); ++i) {
    const Step& step = plan_.steps[i];
    if (step.engine == Engine::load) continue;
    double cycles = prices_[i].full.engine;
    for (size_t axis = 0; axis < counts_.size(); ++axis) {
      if (contains(step.axes, axis)) cycles *= real(ceil_div(counts_[axis], split[axis]));
    }
    for (const auto& [axis, share] : prices_[i].shares)
      cycles *= busiest_share(axis, split[axis], share);
    busy[step.engine] += cycles;
  }
  return std::ranges::max(busy);
}

double CostModel::cycles(const Mapping& mapping, const Needs& needs) const {
  return Forecast(*this, mapping, needs).cycles();
}

double CostModel::cycles_after_loading(const Mapping& mapping, const Needs& needs) const {
  return Forecast(*this, mapping, needs).cycles_after_loading();
}

Traffic CostModel::traffic(const Mapping& mapping, const Needs& needs) const {
  return Forecast(*this, mapping, needs).traffic();
}

}  // namespace tilery::compiler
