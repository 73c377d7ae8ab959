#include "fuse/loops.hpp"

#include <algorithm>

#include "fuse/chains.hpp"
#include "fuse/fuse.hpp"
#include "fuse/last_states.hpp"
#include "fuse/layouts.hpp"
#include "fuse/lookups.hpp"
#include "graph/loops.hpp"
#include "kernel/bracket.hpp"

namespace tilery::compiler {
namespace {

Schedule fuse_at_depth(const Graph& graph, const arch::ChipSpec& chip, const std::set<int>& forced,
                       std::span<const AffineIndex> layouts, int depth);

/// With these inputs as its weights. A value that is carried in a stack is that stack's output, and
/// no update.
Graph body_to_fuse(const ir::Loop& loop, const std::vector<bool>& is_weight) {
  const Graph& body = *loop.body;
  Graph graph;
  for (ir::Node node : body.nodes()) {
    if (auto* input = std::get_if<ir::Input>(&node.primitive)) {
      input->is_weight = is_weight[graph.inputs().size()];
    }
    graph.append(std::move(node));
  }
  std::vector<Graph::Output> outputs = body.outputs();
  const std::map<size_t, size_t> stacked = stacked_updates(loop);
  for (size_t update = 0; update < body.updates().size(); ++update) {
    const auto& [input, value] = body.updates()[update];
    if (stacked.contains(update)) {
      outputs[stacked.at(update)].value = value;
    } else {
      graph.update(graph.inputs()[input], value);
    }
  }
  for (const auto& [name, value] : outputs) graph.output(name, value);
  return graph;
}

/// Puts one body's buffers and kernels into the schedule that has its loop.
class BodyPlacer {
 public:
  BodyPlacer(Kernel opening, int depth, Schedule& schedule)
      : opening_(std::move(opening)),
        bracket_(*opening_.bracket),
        buffers_(schedule.buffers),
        kernels_(schedule.kernels),
        first_(static_cast<int>(buffers_.size())) {
    bracket_.depth = depth;
    opening_.bracket = std::make_shared<const Bracket>(bracket_);
  }

  void place(const ir::Loop& loop, const arch::ChipSpec& chip, const std::set<int>& forced,
             int offset) {
    const Graph& body = *loop.body;
    std::vector<bool> is_weight;
    is_weight.reserve(body.inputs().size());
    for (size_t i = 0; i < body.inputs().size(); ++i) {
      is_weight.push_back(buffers_[argument(i)].is_static);
    }
    std::set<int> own;
    for (auto id = forced.lower_bound(offset); id != forced.end(); ++id) own.insert(*id - offset);
    Schedule inner = fuse_at_depth(body_to_fuse(loop, is_weight), chip, own, bracket_.layouts,
                                   bracket_.depth + 1);

    add_buffers(inner.buffers);
    for (Kernel& kernel : inner.kernels) {
      kernel.rename_buffers([&](int buffer) { return buffer + first_; });
      for (int& node : kernel.nodes) node += offset;
    }
    const auto main = std::ranges::stable_partition(inner.kernels, &Kernel::is_setup);
    add_setup({inner.kernels.begin(), main.begin()});
    add_between(opening_, main, kernels_);
  }

 private:
  [[nodiscard]] int argument(size_t number) const {
    return opening_.expression[bracket_.arguments[number].term].access.buffer;
  }

  void add_buffers(const std::vector<Buffer>& own) {
    for (size_t i = 0; i < own.size(); ++i) {
      Buffer buffer = own[i];
      if (buffer.alias) buffer.alias->whole += first_;
      if (i < bracket_.arguments.size()) {
        const auto& [term, stride, offset] = bracket_.arguments[i];
        buffer.alias = {argument(i), stride, bracket_.limit, bracket_.depth, offset};
        hold(opening_, static_cast<int>(buffers_.size()));
      }
      buffers_.push_back(buffer);
    }
  }

  /// The last buffer of the body's own that `id` lies in.
  [[nodiscard]] int own_whole(int id) const {
    for (auto alias = buffers_[id].alias; alias && alias->whole >= first_;) {
      if (alias->depth == bracket_.depth) break;
      id = alias->whole;
      alias = buffers_[id].alias;
    }
    return id;
  }

  [[nodiscard]] bool reads_row(const Kernel& kernel) const {
    return std::ranges::any_of(kernel.loads(), [&](const Term* load) {
      const auto& alias = buffers_[own_whole(load->access.buffer)].alias;
      return alias && alias->stride != 0;
    });
  }

  /// Work on a row of weights is done for every row, in a loop of the set-up program.
  void add_setup(std::span<const Kernel> setup) {
    Kernel opening = setup_bracket(bracket_.limit, bracket_.depth, opening_.source, buffers_);
    const size_t before = buffers_.size();
    for (size_t size = 0; std::exchange(size, buffers_.size()) != buffers_.size();) {
      for (const Kernel& kernel : setup) {
        const int output = own_whole(kernel.output.buffer);
        if (kernel.bracket || buffers_[output].alias || !reads_row(kernel)) continue;
        give_rows(output, bracket_.limit, bracket_.depth, buffers_);
      }
    }
    if (buffers_.size() == before) {
      kernels_.insert(kernels_.end(), setup.begin(), setup.end());
      return;
    }
    for (const Kernel& kernel : setup) {
      hold(opening, kernel.output.buffer);
      for (const Term* load : kernel.loads()) hold(opening, load->access.buffer);
    }
    add_between(opening, setup, kernels_);
  }

  Kernel opening_;
  Bracket bracket_;
  std::vector<Buffer>& buffers_;
  std::vector<Kernel>& kernels_;
  const int first_;  // of the body's buffers
};

Schedule fuse_at_depth(const Graph& graph, const arch::ChipSpec& chip, const std::set<int>& forced,
                       std::span<const AffineIndex> layouts, int depth) {
  Schedule schedule = fuse(graph, chip, forced, layouts);
  split_off_last_states(schedule, chip);
  choose_layouts(schedule, chip, forced);
  fold_lookups(schedule, chip, forced);
  bring_producers_close(schedule, chip);
  const std::map<int, int> offsets = body_offsets(graph);
  for (Kernel& kernel : std::exchange(schedule.kernels, {})) {
    if (!kernel.bracket) {
      schedule.kernels.push_back(std::move(kernel));
    } else if (kernel.bracket->side == Bracket::Side::opens) {
      const int node = kernel.bracket->node;
      const auto& loop = std::get<ir::Loop>(graph.nodes()[node].primitive);
      BodyPlacer(std::move(kernel), depth, schedule).place(loop, chip, forced, offsets.at(node));
    }
  }
  return schedule;
}

}  // namespace

Schedule fuse_with_loops(const Graph& graph, const arch::ChipSpec& chip,
                         const std::set<int>& forced) {
  return fuse_at_depth(graph, chip, forced, {}, 0);
}

}  // namespace tilery::compiler
