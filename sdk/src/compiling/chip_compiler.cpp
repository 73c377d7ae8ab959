#include "compiling/chip_compiler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "compiling/cache.hpp"
#include "compiling/dry_run.hpp"
#include "compiling/planning.hpp"
#include "compiling/source_hash.hpp"
#include "tilery/arch/files.hpp"
#include "tilery/compiler/digest.hpp"
#include "tilery/compiler/roll.hpp"

namespace tilery::compiling {
namespace {

constexpr uint64_t kMaxMappingsBytes = 16 << 20;

using compiler::MappingsFile;
using Effort = CompilerSettings::Effort;

std::optional<int64_t> simulate(const Chip& chip, Executable executable, int64_t limit,
                                const Progress& progress) {
  try {
    const DeviceOptions options{.watchdog_cycles = limit, .trace_name = ""};
    return dry_run(chip, std::move(executable), options, progress).cycles();
  } catch (const Fault& fault) {
    if (fault.code() != arch::FaultCode::watchdog) throw;
    return std::nullopt;
  }
}

/// Whether no loop is slower than its steps written out, over the first few of them.
bool costs_nothing(const compiler::Rolled& rolled, const Chip& chip, bool pack_weights,
                   const Progress& progress) {
  const Progress waiting = [&](std::string_view /*phase*/, int64_t /*done*/, int64_t /*total*/) {
    return !progress || progress("compile", 0, 1);
  };
  const compiler::Tuning tuning{.progress = waiting, .pack_weights = pack_weights};
  const auto cycles = [&](const Graph& graph) {
    Executable executable = compiler::compile(graph, chip, tuning).executable;
    executable.setup = {};
    return simulate(chip, std::move(executable), 0, waiting);
  };
  try {
    return std::ranges::all_of(rolled.trials, [&](const compiler::Rolled::Trial& trial) {
      return cycles(trial.rolled) <= cycles(trial.written_out);
    });
  } catch (const Cancelled&) {
    throw;
  } catch (const Error&) {
    return false;  // a trial does not fit the chip; the whole graph will say so if it does not
  }
}

std::string key_of(const Arrangement& arrangement) {
  std::string key;
  // The text of a plan does not tell a count of 1 from one that is left open.
  if (const std::optional<Plan>& plan = arrangement.plan) {
    key = fmt::format("{} {} {}", plan->to_text(), plan->kv_copies, plan->microbatches);
  }
  for (const std::optional<Placement>& placement : arrangement.placements) {
    key += '\n';
    if (!placement) continue;
    key += fmt::format("{} {}", placement->first_chip, placement->chips);
    for (const auto& [ways, stride, units, block] : placement->splits) {
      key += fmt::format(" {} {} {} {}", ways, stride, units, block);
    }
  }
  return key;
}

}  // namespace

compiler::Tuning tuning_for(const Chip& chip, Effort effort, const Progress& progress) {
  if (effort == Effort::normal) return {.progress = progress};
  // While a trial runs, the listener goes on hearing which kernel the compiler is at.
  const auto place = std::make_shared<std::pair<int64_t, int64_t>>();
  const Progress of_compiler = [=](std::string_view phase, int64_t done, int64_t total) {
    *place = {done, total};
    return !progress || progress(phase, done, total);
  };
  const Progress of_trial = [=](std::string_view /*phase*/, int64_t /*done*/, int64_t /*total*/) {
    return !progress || progress("tune", place->first, place->second);
  };
  const auto timer = [=](Executable executable, int64_t limit) {
    return simulate(chip, std::move(executable), limit, of_trial);
  };
  return {.timer = timer, .exhaustive = effort == Effort::exhaustive, .progress = of_compiler};
}

ChipCompiler::ChipCompiler(Chip chip, CompilerSettings settings, int64_t num_chips)
    : chip_(std::move(chip)),
      settings_(std::move(settings)),
      num_chips_(num_chips),
      mappings_text_(settings_.mappings.empty()
                         ? ""
                         : arch::read_file(settings_.mappings, "mappings file", kMaxMappingsBytes)),
      mappings_(settings_.mappings.empty()
                    ? MappingsFile()
                    : MappingsFile::parse(mappings_text_, settings_.mappings)) {}

ChipCompiler::Result ChipCompiler::compile(const Graph& graph, const Arrangement& arrangement,
                                           const Progress& progress) {
  Result result;
  compiler::Tuning tuning = tuning_for(chip_, settings_.effort, progress);
  tuning.pack_weights = settings_.pack_weights;
  tuning.num_chips = num_chips_;
  tuning.plan = arrangement.plan;
  tuning.placements = arrangement.placements;
  std::optional<compiler::Rolled> rolled;
  const Graph* pinned = nullptr;
  if (!settings_.mappings.empty()) {
    rolled = compiler::form_for_loops(graph);
    const bool names_rolled =
        rolled && mappings_.graphs.contains(compiler::graph_id(rolled->graph));
    const Graph& named = names_rolled ? rolled->graph : graph;
    const std::string id = compiler::graph_id(named);
    if (const auto section = mappings_.graphs.find(id); section != mappings_.graphs.end()) {
      tuning.pins = section->second.pins;
      pinned = &named;
    } else {
      result.note =
          fmt::format("'{}' does not have the graph {}, so none of its kernels is pinned.",
                      settings_.mappings, id);
    }
    const std::lock_guard lock(mutex_);
    compiled_.insert(id);
  }

  const std::optional<Cache> cache = settings_.cache ? Cache::open() : std::nullopt;
  const std::string digest = cache ? compiler::digest_of(graph) : "";
  const auto key = [&](bool is_simulated) { return cache_key(digest, arrangement, is_simulated); };
  // Whether it has loops to try is found only by compiling, so both keys are looked up.
  bool is_simulated = num_chips_ > 1 || settings_.effort != Effort::normal;
  std::optional<compiler::Compilation> found;
  if (cache && !is_simulated) found = cache->find(key(false));
  if (cache && !found) found = cache->find(key(true));
  result.was_cached = found.has_value();
  if (!found) {
    if (settings_.mappings.empty()) rolled = compiler::form_for_loops(graph);
    is_simulated |= rolled && !rolled->trials.empty();
    const bool rolls =
        pinned == nullptr && rolled && costs_nothing(*rolled, chip_, tuning.pack_weights, progress);
    found = compile_best_plan(rolls               ? rolled->graph
                              : pinned != nullptr ? *pinned
                                                  : graph,
                              chip_, tuning);
  }
  result.compilation = std::move(*found);
  if (cache && !result.was_cached) cache->keep(key(is_simulated), result.compilation);
  return result;
}

std::string ChipCompiler::cache_key(const std::string& digest, const Arrangement& arrangement,
                                    bool is_simulated) const {
  std::vector<std::string> unread = {"name", "process"};
  if (num_chips_ == 1) unread.emplace_back("links");
  if (!is_simulated)
    unread.insert(unread.end(), {"launch_latency", "host_link", "shared_sram.reserved"});
  CompilerSettings settings = settings_;
  settings.mappings = mappings_text_;  // what the file says matters, not where it is
  std::string key;
  const auto add = [&](std::string_view part) {
    key += fmt::format("{}\n{}\n", part.size(), part);
  };
  add(source_hash());
  add(compiler::keys_except(chip_, unread));
  for (const auto& setting : settings.to_text()) add(setting.second);
  add(std::to_string(num_chips_));
  add(key_of(arrangement));
  add(digest);
  return key;
}

void ChipCompiler::check_mappings_used() const {
  const std::lock_guard lock(mutex_);
  // Places differ only in their line numbers, so this is the order of the file.
  std::set<std::tuple<size_t, std::string, std::string>> unused;
  for (const auto& [id, section] : mappings_.graphs) {
    if (!compiled_.contains(id)) unused.emplace(section.place.size(), section.place, id);
  }
  if (unused.empty()) return;
  const auto& [length, place, id] = *unused.begin();
  throw Error(fmt::format(
      "{}: no graph {} was compiled; these mappings were saved for another model, or for other "
      "shapes or types",
      place, id));
}

}  // namespace tilery::compiling
