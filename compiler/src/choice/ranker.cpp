#include "choice/ranker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "choice/residents.hpp"
#include "lower/assemble.hpp"
#include "schedule/packing/packing.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {
namespace {

// Of each part of each variant, how many of the mapper's best are candidates.
constexpr size_t kShortlist = 8;
// The model is not so wrong that one predicted to take this many times the best is worth timing.
constexpr double kHopeless = 2;
// For all the variants of one kernel, at the exhaustive effort.
constexpr size_t kMaxMappings = 20000;

bool is_better(const Candidate& a, const Candidate& b) {
  constexpr int64_t kUntimed = std::numeric_limits<int64_t>::max();
  return std::pair(a.simulated.value_or(kUntimed), a.predicted) <
         std::pair(b.simulated.value_or(kUntimed), b.predicted);
}

}  // namespace

Ranker::Ranker(Mapper& mapper, const std::vector<Buffer>& buffers, const arch::ChipSpec& chip,
               const Executable& interface, const Tuning& tuning)
    : mapper_(mapper),
      buffers_(buffers),
      chip_(chip),
      tuning_(tuning),
      trial_{.stamp = interface.stamp, .workspace_bytes = interface.workspace_bytes} {
  // As weights they keep their places in the table, and a launch transfers none of them.
  const size_t entries = interface.inputs.size() + (interface.plan.working_chips() > 1 ? 1 : 0) +
                         interface.outputs.size();
  for (size_t i = 0; i < entries; ++i) {
    trial_.inputs.push_back({std::to_string(i), {DType::uint8, {buffers[i].bytes}}, true});
  }
}

std::vector<Candidate> Ranker::rank(const std::vector<Variant>& variants, size_t count) {
  const Candidate favourite = choose(variants, mapper_).candidate();
  // A large kernel that is pinned can still be explained.
  const bool all = tuning_.exhaustive && has_few_mappings(variants);
  std::vector<Candidate> ranked;
  const auto enter = [&](Candidate candidate) {
    candidate = realise(candidate, variants, mapper_).candidate();
    if (all || candidate.predicted <= kHopeless * favourite.predicted) {
      // A trial stops as soon as it can no longer be among the first `count`.
      time(candidate, variants, ranked.size() < count ? 0 : ranked.back().simulated.value_or(0));
    }
    ranked.insert(std::ranges::upper_bound(ranked, candidate, is_better), candidate);
    if (ranked.size() > count) ranked.pop_back();
    return candidate;
  };
  const Candidate first = enter(favourite);

  for (const Variant& variant : variants) {
    std::vector<std::vector<Mapping>> parts;
    Candidate leader{variant.name};
    for (const Kernel& part : variant.kernels) {
      if (parts.emplace_back(alternatives(part, all)).empty()) break;
      leader.mappings.push_back(parts.back().front());
    }
    if (leader.mappings.size() < variant.kernels.size()) continue;
    leader = leader.runs_as(first) ? first : enter(leader);
    // The parts run one after another, so each is varied on its own.
    for (size_t i = 0; i < parts.size(); ++i) {
      for (size_t other = 1; other < parts[i].size(); ++other) {
        Candidate candidate = leader;
        candidate.mappings[i] = parts[i][other];
        candidate = enter(candidate);
        if (is_better(candidate, leader)) leader = candidate;
      }
    }
  }
  return ranked;
}

Choice Ranker::best(const std::vector<Variant>& variants) {
  decltype(known_)::key_type key;
  for (const Variant& variant : variants) {
    for (const Kernel& part : variant.kernels)
      key.emplace_back(variant.name, mapper_.signature(part));
  }
  auto entry = known_.find(key);
  if (entry == known_.end()) entry = known_.emplace(key, rank(variants, 1).front()).first;
  return realise(entry->second, variants, mapper_);
}

void Ranker::time(Candidate& candidate, const std::vector<Variant>& variants, int64_t limit) const {
  // A trial runs on one chip, and without the data that custom code may read.
  const Kernel& itself = variants.front().kernels.front();
  if (!tuning_.timer || itself.collective || itself.custom || itself.bracket) return;
  std::vector<Choice> choices;
  choices.push_back(realise(candidate, variants, mapper_));
  std::vector<Buffer> buffers = buffers_;
  std::vector<Phases> kernels = choose_residents(choices, buffers, chip_);
  add_packing(kernels, buffers, chip_);
  Executable trial = trial_;
  assemble(kernels, {0}, buffers, chip_, trial, [](size_t /*done*/, size_t /*total*/) {});
  trial.setup = {};
  // One kernel's weights may fit the shared SRAM where all of them do not.
  trial.read_weights = {};
  trial.read_prepared_bytes = 0;
  if (trial.dram_bytes() > chip_.memory_capacity()) return;
  candidate.simulated = tuning_.timer(std::move(trial), limit);
}

bool Ranker::has_few_mappings(const std::vector<Variant>& variants) const {
  size_t count = 0;
  for (const Variant& variant : variants) {
    for (const Kernel& part : variant.kernels) {
      count += mapper_.every(part, kMaxMappings - count).size();
      if (count > kMaxMappings) return false;
    }
  }
  return true;
}

void Ranker::require_few_mappings(const std::vector<Variant>& variants,
                                  const std::string& name) const {
  if (has_few_mappings(variants)) return;
  const std::string& source = variants.front().kernels.front().source;
  throw Error(fmt::format(
      "compiler.effort=exhaustive is for small kernels, and {}{} has more than {} mappings; use "
      "compiler.effort=high, or pin that kernel",
      name, source.empty() ? "" : fmt::format(" in '{}'", source), kMaxMappings));
}

std::vector<Mapping> Ranker::alternatives(const Kernel& part, bool all) {
  std::vector<Mapping> mappings = mapper_.shortlist(part, kShortlist);
  if (!all) return mappings;
  const std::vector<Mapping> shortlist = mappings;
  for (Mapping& each : mapper_.every(part, kMaxMappings)) {
    if (std::ranges::count(shortlist, each) == 0) mappings.push_back(std::move(each));
  }
  return mappings;
}

}  // namespace tilery::compiler
