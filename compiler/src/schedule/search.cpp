#include "schedule/search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "lower/core_writer.hpp"
#include "lower/reserved.hpp"
#include "lower/spacing.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

using Trial = TilingTrial;

// A floor and an estimate that are equal but for rounding must not hide a gain.
constexpr double kRounding = 1 + 1e-9;

/// Hill climbing over the tile sizes. Each tiling is priced at its best arrangement.
class Search {
 public:
  Search(const Builder& builder, const Space& space, const arch::ChipSpec& chip, bool strict)
      : builder_(builder), space_(space), choices_(space.choices), chip_(chip), strict_(strict) {}

  /// Adds the tilings that it tries, but for those that do not fit.
  void run(std::vector<Trial>& found) {
    if (cycles(space_.starts.front(), kNever) == kNever) {
      Shape smallest;
      for (const Shape& sizes : choices_) smallest.push_back(sizes.front());
      climb(smallest);
    }
    for (const Shape& start : space_.starts) climb(start);
    for (auto& [sizes, trial] : tried_) {
      if (trial.floor < kNever) found.push_back(std::move(trial));
    }
  }

  void enumerate(std::vector<Mapping>& found, size_t limit, Shape sizes = {}) const {
    if (found.size() > limit) return;
    if (sizes.size() == choices_.size()) {
      Contest contest(builder_, chip_, std::nullopt, strict_,
                      [&](const Mapping& mapping) { found.push_back(mapping); });
      return builder_.arrange({sizes, space_.lane_axis}, contest);
    }
    sizes.push_back(0);
    for (const int64_t size : choices_[sizes.size() - 1]) {
      sizes.back() = size;
      enumerate(found, limit, sizes);
    }
  }

 private:
  void climb(Shape best) {
    double fewest = cycles(best, kNever);
    if (fewest == kNever) return;
    const auto attempt = [&](const Shape& sizes) {
      const double next = cycles(sizes, fewest);
      if (next >= fewest) return;
      fewest = next;
      best = sizes;
    };
    for (Shape from; std::exchange(from, best) != best;) {
      // Small moves first, so that no axis takes all the memory before the others have grown.
      for_small_moves(from, attempt);
      if (best == from) for_large_moves(from, attempt);
    }
  }

  [[nodiscard]] int64_t scaled(size_t axis, int64_t size, double factor) const {
    return nearest(choices_[axis], real(size) * factor, factor >= 1);
  }

  template <class Attempt>
  void for_small_moves(const Shape& from, Attempt attempt) const {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      Shape sizes = from;
      sizes[axis] = scaled(axis, from[axis], 1.9);
      attempt(sizes);
    }
  }

  /// Any size on one axis, or more of one axis in exchange for less of another.
  template <class Attempt>
  void for_large_moves(const Shape& from, Attempt attempt) const {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      Shape sizes = from;
      for (const int64_t size : choices_[axis]) {
        sizes[axis] = size;
        attempt(sizes);
      }
      for (size_t other = 0; other < from.size(); ++other) {
        if (other == axis) continue;
        for (const double factor : {1.1, 1.9}) {
          sizes = from;
          sizes[axis] = scaled(axis, from[axis], factor);
          sizes[other] = scaled(other, from[other], 1 / factor);
          attempt(sizes);
        }
      }
    }
  }

  /// The tiling's, if they are at most `limit`, and otherwise any number that is not.
  double cycles(const Shape& sizes, double limit) {
    const auto [entry, is_new] = tried_.try_emplace(sizes);
    Trial& trial = entry->second;
    if (is_new) trial.tiling = {sizes, space_.lane_axis};
    trial.price(limit, builder_, chip_, strict_);
    return trial.floor;
  }

  const Builder& builder_;
  const Space& space_;
  const std::vector<Shape>& choices_;
  const arch::ChipSpec& chip_;
  bool strict_;
  std::map<Shape, Trial> tried_;
};

}  // namespace

int64_t nearest(const Shape& sizes, double target, bool at_least) {
  const auto above =
      std::ranges::partition_point(sizes, [&](int64_t each) { return real(each) < target; });
  if (at_least) return above == sizes.end() ? sizes.back() : *above;
  return above == sizes.begin() ? sizes.front() : *(above - 1);
}

void require_none(Obstacle obstacle) {
  constexpr std::array kCauses = {
      "needs more scratchpad than a core has",
      "needs more accumulators than a core has",
      "needs more shared SRAM than is free",
      "needs more semaphores than a core has",
      "needs more registers, loops or instruction buffer than a core has",
      "keeps an operand that its loops do not come back to in sweeps",
      "shares an operand among cores that do not all load the same tiles of it from DRAM"};
  if (obstacle == Obstacle::none) return;
  throw Error(fmt::format("the mapping {}", kCauses.at(static_cast<size_t>(obstacle) - 1)));
}

Obstacle obstacle_of(const tile::Program& program, int64_t sram_room, const arch::ChipSpec& chip) {
  const tile::Footprint footprint(program);
  if (footprint.accumulators > real(chip.core.accumulators.size)) return Obstacle::accumulators;
  if (footprint.semaphores > arch::kSemaphores - kFirstPhaseSemaphore) return Obstacle::semaphores;
  if (footprint.shared_sram > real(sram_room)) return Obstacle::shared_sram;
  if (footprint.scratchpad > real(chip.core.scratchpad.size)) return Obstacle::scratchpad;
  return std::ssize(program.nesting) < arch::kLoopDepth ? Obstacle::none : Obstacle::code;
}

Obstacle Contest::enter(Mapping& mapping, const tile::Program& program, const CostModel& model,
                        int64_t sram_room) {
  const Obstacle obstacle = obstacle_of(program, sram_room, chip_);
  if (obstacle != Obstacle::none) return obstacle;
  const double cycles = model.cycles(fastest_);
  if (cycles >= fastest_) return Obstacle::none;
  mapping.estimate = cycles * (1 + rows_beside_scales(program, chip_));
  if (!admits(mapping.estimate)) {
    // Its code might not fit, and the builder would then go on to others like it.
    if (strict_) return mapping.estimate < fastest_ ? Obstacle::code : Obstacle::none;
    fastest_ = std::min(fastest_, mapping.estimate);
    return Obstacle::none;
  }
  if (strict_ && !fits_sequencer(builder_.build(mapping), chip_)) return Obstacle::code;
  is_in_doubt_ |= limit_ < kNever && (strict_ || model.cycles(0) >= limit_);
  if (only_gains_) fastest_ = mapping.estimate;
  visit_(mapping);
  return Obstacle::none;
}

void TilingTrial::price(double limit, const Builder& builder, const arch::ChipSpec& chip,
                        bool strict) {
  if (mapping || floor >= limit * kRounding) return;
  std::shared_ptr<Mapping> best;
  Contest contest(builder, chip, limit * kRounding, strict, [&best](const Mapping& each) {
    if (!best) best = std::make_shared<Mapping>();
    *best = each;
  });
  builder.arrange(tiling, contest);
  if (contest.is_in_doubt()) return price(kNever, builder, chip, strict);
  floor = best ? best->estimate : contest.floor();
  mapping = std::move(best);
}

Findings::Findings(const Builder& builder, const arch::ChipSpec& chip) {
  const std::vector<Space> spaces = builder.spaces();
  if (spaces.empty()) best_.emplace();
  // Lowering takes far longer than pricing, and the code of the winner nearly always fits.
  for (const bool strict : {false, true}) {
    trials_.clear();
    for (const Space& space : spaces) Search(builder, space, chip, strict).run(trials_);
    if (trials_.empty()) return;
    // A tiling without a mapping has a floor above that of the one which it had to beat.
    const Mapping& first = *std::ranges::min_element(trials_, {}, &Trial::floor)->mapping;
    if (!strict && !fits_sequencer(builder.build(first), chip)) continue;
    best_ = first;
    strict_ = strict;
    return;
  }
}

std::vector<Mapping> Findings::leaders(const Builder& builder, const arch::ChipSpec& chip,
                                       size_t count, double slowdown) const {
  if (!best_) return {};
  if (trials_.empty()) return {*best_};
  double limit = slowdown * best_->estimate;
  // Those that have a mapping cost nothing to take, and lower the limit for the rest.
  std::vector<std::tuple<bool, double, size_t>> order;
  for (size_t place = 0; place < trials_.size(); ++place) {
    const Trial& trial = trials_[place];
    if (trial.floor < limit * kRounding) order.emplace_back(!trial.mapping, trial.floor, place);
  }
  std::ranges::sort(order);
  std::map<std::pair<double, size_t>, std::shared_ptr<const Mapping>> leading;
  for (const auto& [is_open, floor, place] : order) {
    Trial trial = trials_[place];
    trial.price(limit, builder, chip, strict_);
    if (!trial.mapping || trial.floor > limit) continue;
    leading.emplace(std::pair(trial.floor, place), trial.mapping);
    if (leading.size() > count) leading.erase(std::prev(leading.end()));
    if (leading.size() == count) limit = leading.rbegin()->first.first;
  }
  std::vector<Mapping> found;
  found.reserve(leading.size());
  for (const auto& [rank, mapping] : leading) found.push_back(*mapping);
  return found;
}

std::vector<Mapping> every_mapping(const Builder& builder, const arch::ChipSpec& chip,
                                   size_t limit) {
  const std::vector<Space> spaces = builder.spaces();
  std::vector<Mapping> found(spaces.empty() ? 1 : 0);
  for (const Space& space : spaces) Search(builder, space, chip, false).enumerate(found, limit);
  return found;
}

}  // namespace tilery::compiler
