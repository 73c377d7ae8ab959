#include "partition/stages.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "graph/queries.hpp"
#include "roll/sequence.hpp"

namespace tilery::compiler {
namespace {

// Kinds of layer may alternate with a period up to this, though their products look alike.
constexpr int kMaxAlternation = 8;
constexpr int kMaxRotations = 32;
constexpr int kMaxLayerProducts = 512;

/// Products that repeat with a period, by their places among all the graph's.
struct ProductRun {
  int begin = 0;
  int period = 1;
  int length = 0;
};

class StageFinder {
 public:
  StageFinder(const Graph& graph, int64_t count)
      : graph_(graph), count_(static_cast<int>(count)), sequence_(graph) {
    for (int id = 0; id < std::ssize(graph.nodes()); ++id) {
      if (is_used(id) && (is_product(node(id)) || is<ir::Loop>(node(id)))) products_.push_back(id);
    }
  }

  [[nodiscard]] std::optional<std::vector<PipelineStage>> find() const {
    const ProductRun run = heaviest_run();
    const int most = run.length / run.period / count_;
    for (int layers = most; layers > std::max(most - kMaxAlternation, 0); --layers) {
      const int size = layers * run.period;
      const int spare = run.length - size * count_;
      for (int shift = 0; shift <= std::min(spare, kMaxRotations); ++shift) {
        if (auto stages = stages_from(run.begin + shift, size)) return stages;
      }
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] const ir::Node& node(int id) const { return graph_.nodes()[id]; }
  [[nodiscard]] bool is_used(int id) const { return sequence_.position[id] >= 0; }
  [[nodiscard]] int kind(int id) const { return sequence_.items[sequence_.position[id]].kind; }

  [[nodiscard]] ProductRun heaviest_run() const {
    const auto size = static_cast<int>(products_.size());
    std::vector<double> work = {0};
    for (const int id : products_) {
      work.push_back(work.back() + static_cast<double>(multiply_adds(graph_, node(id)) + 1));
    }
    const auto are_alike = [&](int a, int b) {
      return kind(a) == kind(b) &&
             std::ranges::equal(node(a).operands, node(b).operands,
                                [&](Value x, Value y) { return graph_.type(x) == graph_.type(y); });
    };
    ProductRun best;
    double most = 0;
    for (int period = 1;
         period <= kMaxLayerProducts && period * count_ <= size && best.length < size; ++period) {
      for (int begin = 0, end = 0; begin + period < size; begin = ++end) {
        while (end + period < size && are_alike(products_[end], products_[end + period])) ++end;
        const int length = end - begin + period;
        const double covered = work[begin + length] - work[begin];
        if (length < period * count_ || covered <= most) continue;
        best = {begin, period, length};
        most = covered;
      }
    }
    return best;
  }

  /// The values that each carry all the work of products `begin` to `end` on to those up to `last`.
  [[nodiscard]] std::vector<Value> cuts_after(int begin, int end, int last) const {
    const int first = products_[begin];
    std::vector<int> last_use(products_[last] + 1, -1);
    for (int i = end; i <= last; ++i) last_use[products_[i]] = products_[last] + 1;
    for (int id = products_[last]; id >= first; --id) {
      for (const Value operand : last_use[id] < 0 ? std::vector<Value>() : node(id).operands) {
        last_use[operand.id] = std::max(last_use[operand.id], id);
      }
    }
    std::set<int> live;
    std::vector<Value> cuts;
    for (int id = first; id < products_[end]; ++id) {
      if (last_use[id] < 0) continue;
      const bool follows = std::ranges::binary_search(products_, id) ||
                           std::ranges::any_of(node(id).operands,
                                               [&](Value each) { return live.contains(each.id); });
      std::erase_if(live, [&](int each) { return last_use[each] <= id; });
      if (!follows) continue;
      live.insert(id);
      if (live.size() == 1 && id >= products_[end - 1]) cuts.push_back({id});
    }
    return cuts;
  }

  /// Pairs a value of a later stage with one of the first, and all that is behind them. `first.in`
  /// is set by the first pair that reaches `stage.in`.
  bool match(Value later, Value earlier, PipelineStage& stage, PipelineStage& first) const {
    for (std::vector<std::pair<Value, Value>> open = {{later, earlier}}; !open.empty();) {
      const auto [a, b] = open.back();
      open.pop_back();
      if (a == stage.in) {
        if (first.in.id < 0 && graph_.type(a) == graph_.type(b)) first.in = b;
        if (first.in != b) return false;
      } else if (a != b) {
        const auto [entry, is_new] = stage.first_of.try_emplace(a.id, b.id);
        if (entry->second != b.id || kind(a.id) != kind(b.id)) return false;
        const std::vector<Value>& operands = node(a.id).operands;
        if (operands.size() != node(b.id).operands.size()) return false;
        for (size_t i = 0; is_new && i < operands.size(); ++i) {
          open.emplace_back(operands[i], node(b.id).operands[i]);
        }
      }
    }
    return true;
  }

  [[nodiscard]] std::optional<std::vector<PipelineStage>> stages_from(int begin, int size) const {
    const std::vector<Value> cuts = cuts_after(begin, begin + size, begin + 2 * size - 1);
    for (const Value cut : std::views::reverse(cuts)) {
      if (auto stages = stages_with(cut, begin, size)) return stages;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::vector<PipelineStage>> stages_with(Value cut, int begin,
                                                                      int size) const {
    const DType dtype = graph_.type(cut).dtype;
    if (!is_float(dtype) || is_fp8(dtype) || graph_.type(cut).elements() == 0) return std::nullopt;
    std::vector<PipelineStage> stages = {{.out = cut}};
    for (int number = 1; number < count_; ++number) {
      const int end = begin + (number + 1) * size;
      const int stop =
          end < std::ssize(products_) ? products_[end] : static_cast<int>(graph_.nodes().size());
      std::optional<PipelineStage> found;
      for (int id = products_[end - 1]; id < stop && !found; ++id) {
        if (!is_used(id) || kind(id) != kind(cut.id)) continue;
        PipelineStage stage{stages.back().out, {id}};
        PipelineStage first{stages[0].in};
        if (!match({id}, cut, stage, first) || first.in.id < 0) continue;
        stages[0].in = first.in;
        found = std::move(stage);
      }
      if (!found) return std::nullopt;
      stages.push_back(std::move(*found));
    }
    if (!match_results(stages) || !keep_own_nodes(stages)) return std::nullopt;
    return stages;
  }

  /// Gives each stage the outputs and updates that follow from its own nodes.
  bool match_results(std::vector<PipelineStage>& stages) const {
    std::vector<int> levels(graph_.nodes().size(), -1);
    std::vector<int> handed(levels.size());
    const auto claim = [&](int id, int number) {
      if (is_product(node(id)) || is<ir::Input, ir::Loop>(node(id))) levels[id] = number;
    };
    for (int number = 0; number < count_; ++number) {
      handed[stages[number].out.id] = 1;
      for (const auto& [own, first] : stages[number].first_of) {
        claim(own, number);
        claim(first, 0);
      }
    }
    for (size_t id = 0; id < levels.size(); ++id) {
      for (const Value operand : node(static_cast<int>(id)).operands) {
        levels[id] = std::max(levels[id], levels[operand.id] + handed[operand.id]);
      }
    }
    const auto stage_of = [&](Value value) {
      const int level = value == stages.back().out ? count_ : levels[value.id];
      return level >= 0 && level < count_ ? &stages[level] : nullptr;
    };
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      if (PipelineStage* stage = stage_of(graph_.outputs()[i].value)) stage->outputs.push_back(i);
    }
    for (size_t i = 0; i < graph_.updates().size(); ++i) {
      const auto& [input, value] = graph_.updates()[i];
      PipelineStage* stage = value != graph_.inputs()[input] ? stage_of(value) : nullptr;
      if (stage != nullptr) stage->updates.push_back(i);
    }

    PipelineStage& first = stages[0];
    for (PipelineStage& stage : std::views::drop(stages, 1)) {
      const auto same_output = [&](size_t a, size_t b) {
        return match(graph_.outputs()[a].value, graph_.outputs()[b].value, stage, first);
      };
      const auto same_update = [&](size_t a, size_t b) {
        const auto& [own, other] = std::tie(graph_.updates()[a], graph_.updates()[b]);
        const auto& [x, y] = std::tie(graph_.inputs()[own.input], graph_.inputs()[other.input]);
        return match(own.value, other.value, stage, first) && match(x, y, stage, first);
      };
      if (!std::ranges::equal(stage.outputs, first.outputs, same_output) ||
          !std::ranges::equal(stage.updates, first.updates, same_update)) {
        return false;
      }
    }
    return true;
  }

  /// Leaves each stage the nodes that depend on what it is handed, or on its own inputs. False if
  /// anything else uses one of them.
  bool keep_own_nodes(std::vector<PipelineStage>& stages) const {
    std::vector<int> owners(graph_.nodes().size(), -1);
    const auto own = [&](int id, int number) {
      return std::exchange(owners[id], number) < 0 || (number == 0 && !is<ir::Input>(node(id)));
    };
    for (int number = 1; number < count_; ++number) {
      PipelineStage& stage = stages[number];
      const auto is_own = [&](Value each) { return each == stage.in || owners[each.id] == number; };
      for (auto entry = stage.first_of.begin(); entry != stage.first_of.end();) {
        const auto [id, first] = *entry;
        if (!is<ir::Input>(node(id)) && std::ranges::none_of(node(id).operands, is_own)) {
          entry = stage.first_of.erase(entry);
          continue;
        }
        if (!own(id, number) || (number == 1 && (owners[first] > 0 || !own(first, 0))))
          return false;
        if (owners[first] != 0) return false;
        stages[0].first_of[first] = first;
        ++entry;
      }
      if (stage.first_of.size() != stages[1].first_of.size()) return false;
    }
    for (int id = 0; id < std::ssize(owners); ++id) {
      for (const Value operand : is_used(id) ? node(id).operands : std::vector<Value>()) {
        const int from = owners[operand.id];
        if (from < 0 || from == owners[id]) continue;
        if (operand != stages[from].out || owners[id] != (from + 1 < count_ ? from + 1 : -1)) {
          return false;
        }
      }
    }
    // State of a stage's own that nothing of the stage updates would go stale.
    for (size_t i = 0; i < graph_.updates().size(); ++i) {
      const auto& [input, value] = graph_.updates()[i];
      const Value state = graph_.inputs()[input];
      if (value != state && owners[state.id] >= 0 &&
          std::ranges::count(stages[owners[state.id]].updates, i) == 0) {
        return false;
      }
    }
    return owners[stages[0].in.id] < 0;
  }

  const Graph& graph_;
  const int count_;
  const Sequence sequence_;
  std::vector<int> products_;
};

}  // namespace

std::optional<std::vector<PipelineStage>> find_stages(const Graph& graph, int64_t count) {
  return StageFinder(graph, count).find();
}

}  // namespace tilery::compiler
