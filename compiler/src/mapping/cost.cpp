#include "mapping/cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tilery/arch/encoding.hpp"
#include "tilery/arch/latency.hpp"
#include "tilery/arch/numbers.hpp"

namespace tilery::compiler {
namespace {

using arch::ceil_div;
using arch::Engine;
using arch::Operand;

// Resources overlap, though never perfectly, and worst when two are nearly as busy as each other.
// These shares of each one's time are added to the busiest one's: the first always, which settles
// ties in favour of less traffic, and the second in full only as it draws level.
constexpr double kOverlapLoss = 0.02;
constexpr double kRivalryLoss = 0.15;
// Likewise between opening DRAM rows and moving their data.
constexpr double kBankConflicts = 0.3;
// The most words that the code generator spends on one of each.
constexpr int64_t kWordsForAScalar = 6;
constexpr int64_t kWordsForAHandOver = 24;
constexpr int64_t kWordsForALoop = 10;

double real(int64_t value) { return static_cast<double>(value); }

/// A tile of something broadcast takes no memory, but it must still fit the instructions' fields,
/// and its sums stay accurate only while they are no longer than those of a real tile.
bool has_sensible_size(const Problem& problem, const Shape& sizes, const arch::ChipSpec& chip) {
  double points = 1;
  double summed = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    points *= real(sizes[axis]);
    if (problem.is_reduced(axis)) summed *= real(sizes[axis]);
  }
  return points <= 0x1p36 && summed <= std::min(real(chip.core.scratchpad.size / 4), 0x1p20);
}

int64_t scalar_words(const TilePlan& plan) {
  int64_t words = 0;
  for (const Variable& variable : plan.variables) {
    if (variable.kind != Variable::Kind::size) continue;
    words += kWordsForAScalar * std::popcount(axes_of(variable.steps));
  }
  return words;
}

}  // namespace

CostModel::CostModel(const Problem& problem, const TilePlan& plan, const arch::ChipSpec& chip)
    : problem_(problem), plan_(plan), chip_(chip) {
  can_fit_ = has_sensible_size(problem, plan.sizes, chip) && fits({});
  if (!can_fit_) return;
  const Shape& extents = problem.kernel.extents;
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    counts_.push_back(ceil_div(extents[axis], plan.sizes[axis]));
  }
  Shape sizes = plan.sizes;
  for (const Step& step : plan.steps) {
    StepPrice priced{price(step, sizes), real(words_of(step))};
    for (size_t axis = 0; axis < problem.rank(); ++axis) {
      if (!contains(step.axes, axis) || extents[axis] % plan.sizes[axis] == 0) continue;
      sizes[axis] = extents[axis] % plan.sizes[axis];
      const double saved = 1 - price(step, sizes).engine / priced.full.engine;
      priced.shares.emplace_back(axis, 1 - saved / real(counts_[axis]));
      sizes[axis] = plan.sizes[axis];
    }
    prices_.push_back(std::move(priced));
  }
  if (!plan.staging) return;
  const Price copy = price_copy(plan.staging->first, true);
  double tiles = 1;
  for (size_t axis = 0; axis < problem.rank(); ++axis) {
    if (contains(plan.staging->second, axis)) tiles *= real(counts_[axis]);
  }
  // Each tile passes through a core's transfer port twice, and the last has nothing to overlap.
  const double through_cores = std::ceil(tiles / real(chip.core.count)) * (copy.engine + copy.port);
  staging_ = std::max(tiles * copy.dram + copy.port, through_cores) + 3 * copy.latency;
}

CostModel::Price CostModel::price(const Step& step, const Shape& sizes) const {
  if (const auto* copy = std::get_if<arch::CopyFields<Operand>>(&step.fields)) {
    return price_copy(plan_.first(*copy, sizes), step.in_dram);
  }
  if (const auto* matmul = std::get_if<arch::MatmulFields<Operand>>(&step.fields)) {
    const arch::MatmulTiming timing = arch::matmul_timing(chip_, plan_.first(*matmul, sizes));
    return {
        .engine = real(timing.stream + std::max<int64_t>(timing.first_load - timing.last_pass, 0)),
        .latency = real(timing.first_load + timing.drain)};
  }
  const auto& vector = std::get<arch::VectorFields<Operand>>(step.fields);
  return {.engine = real(arch::vector_cycles(chip_, plan_.first(vector, sizes), *step.program))};
}

CostModel::Price CostModel::price_copy(const arch::Copy& copy, bool in_dram) const {
  const auto& dram = chip_.dram;
  const int64_t request = chip_.network.request_size;
  const int64_t run_elements = copy.global_stride[0] == 1 ? copy.size[0] : 1;
  const int64_t run_bytes = run_elements * arch::element_bytes(copy.type);
  double runs = 1 / real(run_elements);
  for (const int64_t size : copy.size) runs *= real(size);
  // A run that starts anywhere straddles one more boundary, on average, than its length implies.
  const auto pieces = [&](int64_t piece) {
    const int64_t alignment = std::min(piece, run_bytes & -run_bytes);
    return real(run_bytes + piece - alignment) / real(piece);
  };
  const double requests = runs * pieces(request);

  Price price{.port = real(arch::copy_port_cycles(chip_, copy))};
  price.latency = real(2 * chip_.network.latency);
  if (in_dram) {
    // A run opens a row in each channel that it reaches, and about half the banks work at once.
    const double rows = runs * std::min(pieces(request), real(dram.channels));
    const double opening =
        (dram.row_active_time + dram.precharge_time) / real(ceil_div(dram.banks, 2));
    const double pins =
        runs * pieces(dram.burst_size) * real(dram.burst_size) / dram.channel_bandwidth;
    const double awake =
        dram.refresh == "all-bank" ? 1 - dram.refresh_time / dram.refresh_interval : 1;
    price.dram =
        (std::max(pins, rows * opening) + kBankConflicts * std::min(pins, rows * opening)) / awake *
        chip_.clock / real(dram.channels);
    price.latency += (dram.precharge_time + dram.activate_time + dram.read_latency) * chip_.clock;
  } else {
    const auto& sram = chip_.shared_sram;
    price.shared_sram = runs * pieces(std::min(sram.bank_width, request)) / real(sram.banks);
    price.latency += real(sram.latency);
  }
  const double flits = runs * pieces(std::min(chip_.network.port_width, request));
  price.engine =
      std::max({price.port, flits, requests * price.latency / real(chip_.core.requests_in_flight)});
  return price;
}

bool CostModel::fits(const Mapping& mapping) const {
  int64_t scratchpad = 0;
  int64_t accumulators = 0;
  int64_t semaphores = 0;
  for (const Tile& tile : plan_.tiles) {
    (tile.in_accumulators ? accumulators : scratchpad) += tile.bytes() * tile.copies(mapping);
    semaphores += tile.is_handed_over ? 2 : 0;
  }
  if (scratchpad > chip_.core.scratchpad.size || accumulators > chip_.core.accumulators.size ||
      semaphores > kKernelSemaphores) {
    return false;
  }
  const int64_t loops = std::ssize(mapping.loops);
  const int64_t variables = std::ssize(plan_.variables);
  // Each loop may need two registers for its ragged edge.
  if (loops > arch::kLoopDepth || variables + 2 * loops > kKernelRegisters) return false;
  if (loops == 0) return true;
  int64_t words = scalar_words(plan_) + semaphores / 2 * kWordsForAHandOver +
                  loops * (kWordsForALoop + variables +
                           2 * std::max<int64_t>(variables + 1 - arch::kLoopSteps, 0));
  for (const StepPrice& price : prices_) words += static_cast<int64_t>(price.words);
  return words * arch::kWordBytes <= chip_.core.instruction_buffer;
}

double CostModel::cycles(const Mapping& mapping) const {
  if (!fits(mapping)) return std::numeric_limits<double>::infinity();
  // On the busiest core, how often the body of each loop runs.
  std::array<double, arch::kLoopDepth + 1> repeats{1};
  for (size_t i = 0; i < mapping.loops.size(); ++i) {
    const size_t axis = mapping.loops[i];
    repeats[i + 1] = repeats[i] * real(ceil_div(counts_[axis], mapping.split[axis]));
  }
  const size_t innermost = mapping.loops.size();
  const double cores = real(mapping.cores());

  enum { kPort = arch::kEngines, kDram, kSharedSram, kSequencer, kResources };
  std::array<double, kResources> busy{};
  std::array<double, arch::kEngines> once{};
  std::array<double, arch::kLoopDepth + 1> loading{};
  double latency = 0;
  for (size_t i = 0; i < prices_.size(); ++i) {
    const Step& step = plan_.steps[i];
    const Price& price = prices_[i].full;
    const size_t depth = mapping.depth_of(step.axes);
    double work = repeats[depth];
    for (const auto& [axis, share] : prices_[i].shares) {
      if (mapping.split[axis] == 1) work *= share;
    }
    busy[step.engine] += work * price.engine;
    busy[kPort] += work * price.port;
    busy[kDram] += work * price.dram * cores;
    busy[kSharedSram] += work * price.shared_sram * cores;
    busy[kSequencer] += repeats[depth] * (prices_[i].words + kWordsForAScalar);
    const double alone = std::max({price.engine, price.dram * cores, price.shared_sram * cores});
    once[step.engine] += alone;
    latency = std::max(latency, price.latency);
    if (step.engine == Engine::load) loading[depth] += alone;
  }
  // With two copies of a tile, one round trip to memory has to pass within two iterations.
  const double peak = std::max(std::ranges::max(busy), repeats[innermost] * latency / 2);
  double loss = -(kOverlapLoss + kRivalryLoss) * std::ranges::max(busy);
  for (const double each : busy) {
    const double level = each / peak;
    loss += each * (kOverlapLoss + kRivalryLoss * level * level * level);
  }
  // The first tile's load and the last one's way out overlap with nothing.
  double ends = 0;
  for (int engine = 0; engine < arch::kEngines; ++engine) ends += once[engine];
  ends = std::max(ends - peak / repeats[innermost], 0.0);
  // A load outside the innermost loop queues behind that loop's loads, so it hides only in
  // what two iterations leave spare.
  double exposed = 0;
  for (size_t depth = 1; depth < innermost; ++depth) {
    const double slack = peak / repeats[innermost] - loading[innermost];
    exposed += (repeats[depth] - 1) * std::max(loading[depth] - 2 * slack, 0.0);
  }
  exposed = std::max(std::max(busy[Engine::matrix], busy[Engine::vector]) + exposed - peak, 0.0);
  // A load, a store and the barrier each cross the network and return.
  return staging_ + peak + ends + 3 * latency + exposed + std::max(loss, 0.0);
}

}  // namespace tilery::compiler
