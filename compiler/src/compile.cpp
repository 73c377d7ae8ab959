#include "tilery/compiler/compile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "choice/account.hpp"
#include "choice/chains.hpp"
#include "choice/mappings_file.hpp"
#include "choice/residents.hpp"
#include "expand/expand.hpp"
#include "fuse/loops.hpp"
#include "graph/queries.hpp"
#include "kernel/bracket.hpp"
#include "lower/assemble.hpp"
#include "lower/memory_plan.hpp"
#include "partition/outline.hpp"
#include "partition/sharers.hpp"
#include "roll/layer_loops.hpp"
#include "schedule/collective/overlap.hpp"
#include "schedule/packing/packing.hpp"
#include "tilery/arch/error.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/link_topology.hpp"
#include "tilery/compiler/planner.hpp"

namespace tilery {
namespace compiler {
namespace {

// Work that fewer than this share of the chips divide counts as repeated.
constexpr double kMinShared = 0.55;

bool fits(const Executable& executable, const Chip& chip) {
  return executable.dram_bytes() <= chip.spec().memory_capacity();
}

void require_fit(const Executable& executable, const Chip& chip) {
  if (fits(executable, chip)) return;
  const int64_t chips = executable.num_chips;
  const int64_t needed = executable.dram_bytes();
  const int64_t available = chip.spec().memory_capacity();
  const auto with_unit = [](int64_t bytes) {
    const bool is_large = bytes >= 1 << 30;
    return fmt::format("{} bytes ({:.2f} {})", bytes,
                       static_cast<double>(bytes) / (is_large ? 0x1p30 : 0x1p20),
                       is_large ? "GiB" : "MiB");
  };
  throw Error(fmt::format(
      "the model does not fit the {} of '{}': it needs {}{} and {} are available; raise {}, or use "
      "more chips or a smaller type or batch",
      chip.spec().memory_name(), chip.name(), with_unit(needed),
      chips > 1 ? fmt::format(" on each of {} chips", chips) : "", with_unit(available),
      chip.spec().has_dram() ? "dram.capacity" : "shared_sram.size"));
}

bool has_collectives(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const ir::Node& node) {
    const auto* loop = std::get_if<ir::Loop>(&node.primitive);
    return is<ir::Collective>(node) || (loop != nullptr && has_collectives(*loop->body));
  });
}

Plan settled_plan(const Graph& graph, const Chip& chip, const Tuning& tuning) {
  arch::check_wiring(chip.spec(), tuning.num_chips);
  if (tuning.num_chips == 1) return {};
  const std::optional<Plan>& pinned = tuning.plan;
  if (pinned && pinned->kv_copies > 0 && pinned->microbatches > 0) return *pinned;
  return rank_plans(graph, chip, tuning).plans.front().plan;
}

/// Compiles as it is constructed, and keeps what `account` needs.
class Compiler {
 public:
  Compiler(const Graph& given, const Chip& chip, const Tuning& tuning)
      : outline_(given), chip_(chip), tuning_(tuning) {
    if (has_collectives(given)) {
      compile_share(given);
      return;
    }
    const Plan plan = settled_plan(given, chip, tuning);
    const Graph& whole = outline_.whole();
    interface_ = outline_.interface();
    interface_.stamp = chip.stamp();
    interface_.num_chips = tuning.num_chips;
    interface_.plan = plan;
    for (std::set<int> refused;;) {
      try {
        if (plan.working_chips() == 1) {
          shortened_ = refused.empty() ? outline_.shortened() : shorten_layers(whole, refused);
          compile(shortened_ ? shortened_->graph : whole);
        } else if (plan.pp == 1 && refused.empty()) {
          compile_stage(*outline_.prepared());
        } else {
          const Staged staged = stage_of(whole, plan, chip.spec());
          compile_stage({staged, shorten_layers(staged.graph, refused)});
        }
        return;
      } catch (const IrregularLayers& irregular) {
        refused.insert(irregular.run);
      }
    }
  }

  [[nodiscard]] const std::string& graph_id() const { return outline_.id(); }
  Executable take_executable() { return std::move(executable_); }

  /// For each kernel of the main program.
  [[nodiscard]] std::vector<CandidateText> chosen() const {
    std::vector<CandidateText> texts;
    for (size_t place = 0; place < main_.size(); ++place) {
      const size_t first = first_places_.at(main_[place]);
      texts.push_back(first == place ? choices_[main_[place]].text() : texts[first]);
    }
    return texts;
  }

  KernelAccount account(size_t number) {
    const size_t kernel = main_.at(number);
    Ranker ranker(present(mapper_), schedule_.buffers, chip_.spec(), interface_, tuning_);
    KernelAccount account =
        give_account(choices_[kernel].candidate(), assembled_[kernel], variants_[kernel],
                     present(mapper_), ranker, schedule_.buffers, chip_.spec());
    account.peak_flops *=
        sharers_.of(schedule_.kernels[kernel], executable_.main.kernels[number].is_looped);
    return account;
  }

 private:
  void compile(const Graph& graph) {
    require_fit(interface_, chip_);
    Expansion expansion = expand(graph, chip_.spec());
    graph_ = std::move(expansion.graph);
    forced_ = std::move(expansion.stored);
    run(tuning_.pack_weights);
    // Packed weights are a second copy, which is worth having only while there is room.
    if (tuning_.pack_weights && !fits(executable_, chip_)) run(false);
    require_fit(executable_, chip_);
  }

  void compile_stage(const Prepared& prepared) {
    const Plan plan = interface_.plan;
    shortened_ = prepared.shortened;
    const Division division = divide(prepared.graph, plan, tuning_.placements, chip_.spec());
    place_tensors(prepared, division, interface_);
    compile(division.graph);
    // From one chip's flops to the useful ones of them all.
    sharers_ = {prepared.graph, division.graph};
    for (size_t number = 0; number < main_.size(); ++number) {
      Executable::Kernel& kernel = executable_.main.kernels[number];
      if (kernel.flops == 0) continue;
      const double sharers = sharers_.of(schedule_.kernels[main_[number]], kernel.is_looped);
      kernel.is_repeated = sharers < kMinShared * static_cast<double>(plan.working_chips());
      kernel.flops = std::llround(static_cast<long double>(kernel.flops) * sharers);
    }
  }

  /// Of a graph that is each chip's own already, as tests of collectives make. Its last input is
  /// the chip's number.
  void compile_share(const Graph& graph) {
    if (!tuning_.plan) throw Error("the compiler takes whole graphs, not one chip's share");
    interface_ = Executable::interface_of(graph);
    interface_.inputs.pop_back();
    interface_.stamp = chip_.stamp();
    interface_.num_chips = tuning_.num_chips;
    interface_.plan = *tuning_.plan;
    for (auto* tensors : {&interface_.inputs, &interface_.outputs}) {
      for (auto& tensor : *tensors) tensor.placement.chips = interface_.plan.working_chips();
    }
    compile(graph);
  }

  void run(bool pack_weights) {
    // It keeps what it found for layers that then proved irregular.
    if (!mapper_ || mapper_->packs_weights() != pack_weights) {
      mapper_.emplace(schedule_.buffers, chip_, pack_weights);
    }
    std::vector<Buffer> unplaced;
    do {
      schedule_ = fuse_with_loops(graph_, chip_.spec(), forced_);
      unplaced = schedule_.buffers;
    } while (!map_all() || !map_chains(unplaced) || !map_layers(unplaced));
    // Only now are the kernels, and so their names, settled.
    list_main();
    shortened_ ? apply_pins_to_layers() : apply_pins();
    if (tuning_.timer) tune();

    std::vector<Buffer> buffers = schedule_.buffers;
    assembled_ = choose_residents(choices_, buffers, chip_.spec());
    add_packing(assembled_, buffers, chip_.spec());
    overlap_collectives(assembled_, buffers, chip_.spec());
    executable_ = interface_;
    assemble(assembled_, numbers_, buffers, chip_.spec(), executable_,
             [this](size_t done, size_t total) { report("encode", done, total); });
  }

  void report(std::string_view phase, size_t done, size_t total) const {
    const Progress& progress = tuning_.progress;
    if (progress && !progress(phase, static_cast<int64_t>(done), static_cast<int64_t>(total))) {
      throw Cancelled();
    }
  }

  /// False if a fused kernel was too much for a core. Its nodes are then kept apart from now on.
  bool map_all() {
    interface_.workspace_bytes = place_intermediates(schedule_, chip_.spec());
    choices_.clear();
    variants_.clear();
    std::vector<const Kernel*> parts;
    for (const Kernel& kernel : schedule_.kernels) {
      for (const Variant& variant :
           variants_.emplace_back(variants_of(kernel, schedule_.buffers, chip_.spec()))) {
        for (const Kernel& part : variant.kernels) parts.push_back(&part);
      }
    }
    const SpareThreads searching = present(mapper_).search_ahead(parts);
    std::set<int> apart = forced_;
    for (size_t i = 0; i < schedule_.kernels.size(); ++i) {
      report("compile", i, schedule_.kernels.size());
      const Kernel& kernel = schedule_.kernels[i];
      if (!choices_.emplace_back(choose(variants_[i], present(mapper_))).parts.empty()) continue;
      if (std::ranges::includes(forced_, kernel.nodes)) {
        throw Error(fmt::format("no tile of the {} in '{}' fits a core of '{}'", kernel.kind(),
                                kernel.source, chip_.name()));
      }
      apart.insert(kernel.nodes.begin(), kernel.nodes.end());
    }
    return std::exchange(forced_, apart).size() == apart.size();
  }

  /// A chain changes how long buffers live, so they are then placed again. Returns as `map_all`
  /// does.
  bool map_chains(const std::vector<Buffer>& unplaced) {
    // Pins have the whole graph's numbers.
    const std::map<size_t, Pin> none;
    if (!join_chains(schedule_, choices_, shortened_ ? none : tuning_.pins, present(mapper_),
                     chip_.spec()))
      return true;
    schedule_.buffers = unplaced;
    return map_all();
  }

  /// As `map_chains`.
  bool map_layers(const std::vector<Buffer>& unplaced) {
    if (!shortened_) return true;
    schedule_.buffers = unplaced;
    add_layer_loops(*shortened_, std::ssize(graph_.inputs()), std::ssize(interface_.outputs),
                    schedule_);
    return map_all();
  }

  void list_main() {
    main_ = listed_kernels(schedule_);
    numbers_ = {0};
    first_places_.clear();
    for (const size_t index : main_) {
      first_places_.try_emplace(index, numbers_.size() - 1);
      numbers_.push_back(numbers_.back() + (schedule_.kernels[index].producer ? 2 : 1));
    }
  }

  /// Of kernel `index`, which the names count as `number`.
  [[nodiscard]] std::string name_of(size_t index, size_t number) const {
    const auto part = std::ranges::max_element(
        choices_[index].parts, {}, [](const Mapped& each) { return each.phase.cost.cycles; });
    return fmt::format("{}_{}", part->phase.kind, number);
  }

  /// A kernel is named after its costliest part, which may be another in another variant.
  [[nodiscard]] bool answers_to(size_t index, size_t number, const std::string& name) const {
    return std::ranges::any_of(variants_[index], [&](const Variant& variant) {
      return std::ranges::any_of(variant.kernels, [&](const Kernel& part) {
        return name == fmt::format("{}_{}", part.kind(), number);
      });
    });
  }

  void apply_pins() {
    for (const auto& [number, entry] : tuning_.pins) {
      const size_t place = std::ranges::upper_bound(numbers_, number) - numbers_.begin() - 1;
      const bool exists = place < main_.size();
      const size_t own = numbers_[place];
      const size_t index = exists ? main_[place] : 0;
      if (!exists || own != number || !answers_to(index, number, entry.kernel.text)) {
        throw Error(fmt::format("{}: there is no kernel {} on '{}'; {}", entry.kernel.place,
                                entry.kernel.text, chip_.name(),
                                exists ? "the one with that number is " + name_of(index, own)
                                       : fmt::format("the graph has {}", main_.size())));
      }
      choices_[index] = pin(entry, variants_[index], present(mapper_));
    }
  }

  /// Pins that tell the layers apart, or are at fault, are left to the whole graph.
  void apply_pins_to_layers() {
    const IrregularLayers irregular{present(shortened_).runs.begin()->first};
    std::map<size_t, std::vector<std::string>> lines;  // of each kernel's first pin
    for (size_t place = 0; place < main_.size(); ++place) {
      std::vector<std::string> own;
      if (const auto entry = tuning_.pins.find(numbers_[place]); entry != tuning_.pins.end()) {
        own.push_back(entry->second.variant.text);
        for (const Pin::Line& map : entry->second.maps) own.push_back(map.text);
      }
      if (lines.try_emplace(main_[place], own).first->second != own) throw irregular;
    }
    try {
      apply_pins();
    } catch (const Error&) {
      throw irregular;
    }
  }

  void tune() {
    Ranker ranker(present(mapper_), schedule_.buffers, chip_.spec(), interface_, tuning_);
    std::vector<size_t> unpinned;
    for (const auto& [index, place] : first_places_) {
      if (tuning_.pins.contains(numbers_[place])) continue;
      unpinned.push_back(index);
      report("tune", 0, main_.size());
      if (tuning_.exhaustive)
        ranker.require_few_mappings(variants_[index], name_of(index, numbers_[place]));
    }
    for (size_t done = 0; done < unpinned.size(); ++done) {
      report("tune", done, unpinned.size());
      choices_[unpinned[done]] = ranker.best(variants_[unpinned[done]]);
    }
  }

  const Outline outline_;
  const Chip& chip_;
  const Tuning& tuning_;
  std::optional<Shortened> shortened_;
  Executable interface_;
  Graph graph_;  ///< of one chip, expanded
  std::set<int> forced_;

  Schedule schedule_;
  std::optional<Mapper> mapper_;
  std::vector<std::vector<Variant>> variants_;  ///< of each of the schedule's kernels
  std::vector<Choice> choices_;                 ///< likewise
  std::vector<size_t> main_;                    ///< which of them the main program lists
  std::map<size_t, size_t> first_places_;       ///< where it first lists each
  std::vector<size_t> numbers_;                 ///< in their names, and an end; a chain takes two
  std::vector<Phases> assembled_;  ///< the schedule's kernels, then those that pack weights
  Sharers sharers_;
  Executable executable_;
};

}  // namespace

Compilation compile(const Graph& graph, const Chip& chip, const Tuning& tuning) {
  Compiler compiler(graph, chip, tuning);
  Executable executable = compiler.take_executable();
  std::string mappings =
      write_mappings(compiler.graph_id(), executable.main.kernels, compiler.chosen());
  return {std::move(executable), std::move(mappings)};
}

KernelAccount account_for(const Graph& graph, const Chip& chip, const Tuning& tuning,
                          size_t number) {
  return Compiler(graph, chip, tuning).account(number);
}

}  // namespace compiler

Executable compile(const Graph& graph, const Chip& chip, const CompileOptions& options) {
  const compiler::Tuning tuning{.progress = options.progress, .num_chips = options.num_chips};
  return compiler::Compiler(graph, chip, tuning).take_executable();
}

}  // namespace tilery
