#include "roll/layer_loops.hpp"

#include <algorithm>
#include <functional>
#include <ranges>
#include <span>

#include "kernel/bracket.hpp"
#include "roll/periods.hpp"

namespace tilery::compiler {
namespace {

using Renaming = std::function<int(int)>;

void rename_everywhere(Schedule& schedule, const Renaming& name) {
  for (Kernel& kernel : schedule.kernels) kernel.rename_buffers(name);
  for (Buffer& buffer : schedule.buffers) {
    if (buffer.alias) buffer.alias->whole = name(buffer.alias->whole);
  }
}

/// Numbers the buffers as the whole graph's would be.
void add_missing_outputs(const Shortened& shortened, int inputs, int outputs, Schedule& schedule) {
  const auto kept = static_cast<int>(shortened.outputs.size());
  const auto name = [&](int id) {
    if (id < inputs) return id;
    return id < inputs + kept ? inputs + static_cast<int>(shortened.outputs[id - inputs])
                              : id + outputs - kept;
  };
  rename_everywhere(schedule, name);
  std::vector<Buffer> buffers(schedule.buffers.size() + outputs - kept);
  for (int id = 0; id < std::ssize(schedule.buffers); ++id)
    buffers[name(id)] = schedule.buffers[id];
  for (int id = inputs; id < inputs + outputs; ++id) {
    buffers[id].home = Buffer::Home::argument;
    buffers[id].place = id;
  }
  schedule.buffers = std::move(buffers);
}

/// Returns the arguments of the kept layers, and gives the others' the same sizes.
std::map<int, Ownership::Member> find_members(const Layers& layers, int64_t inputs,
                                              std::vector<Buffer>& buffers) {
  std::map<int, Ownership::Member> members;
  for (size_t number = 0; number < layers.families.size(); ++number) {
    const Layers::Family& family = layers.families[number];
    const auto id = [&](int64_t layer) {
      return static_cast<int>(family.of(layer) + (family.is_output ? inputs : 0));
    };
    for (int64_t layer = 0; layer < layers.kept; ++layer) {
      members[id(layer)] = {number, layer, static_cast<int>(family.step)};
    }
    for (int64_t layer = layers.kept; layer < layers.count; ++layer) {
      buffers[id(layer)].bytes = buffers[id(layer - 1)].bytes;
      buffers[id(layer)].is_static = buffers[id(layer - 1)].is_static;
    }
  }
  return members;
}

/// The kernels of `setup` that `users` depend on, and any loops among them.
std::vector<Kernel> needed_by(std::span<const Kernel> users, std::span<const Kernel> setup,
                              const std::vector<Buffer>& buffers) {
  std::set<int> needed;
  const auto add = [&](const Kernel& kernel) {
    for (const int buffer : kernel.buffers()) needed.insert(owner(buffers, buffer));
  };
  std::ranges::for_each(users, add);
  std::vector<Kernel> kept;
  for (const Kernel& kernel : std::views::reverse(setup)) {
    if (!kernel.bracket && !needed.contains(owner(buffers, kernel.output.buffer))) continue;
    add(kept.emplace_back(kernel));
  }
  std::ranges::reverse(kept);
  return kept;
}

class LayerLoopWriter {
 public:
  LayerLoopWriter(const Layers& layers, const Ownership& ownership, const Periods& periods,
                  Schedule& schedule)
      : layers_(layers), ownership_(ownership), periods_(periods), buffers_(schedule.buffers) {
    for (size_t i = 0; i < schedule.kernels.size(); ++i) {
      Kernel& kernel = schedule.kernels[i];
      if (kernel.is_setup) {
        setup_.push_back(std::move(kernel));
      } else if (i < periods.begin) {
        main_.push_back(std::move(kernel));
      } else if (i < periods.begin + periods.length) {
        if (kernel.bracket) depth_ = std::max(depth_, kernel.bracket->depth + 1);
        body_.push_back(std::move(kernel));
      } else if (i >= periods.end) {
        after_.push_back(std::move(kernel));
      }
    }
  }

  std::vector<Kernel> write(int run) {
    std::vector<Kernel> body_setup =
        take_own(body_, [&](int id, int step) { return stepped(id, step); });
    const int64_t omitted = layers_.count - layers_.kept;
    std::vector<Kernel> later_setup =
        take_own(after_, [&](int id, int step) { return static_cast<int>(id + omitted * step); });
    for (auto* kernels : {&after_, &later_setup}) {
      for (Kernel& kernel : *kernels) kernel.source = layers_.later(kernel.source, omitted);
    }
    add_setup_loop(body_setup);
    std::ranges::move(later_setup, std::back_inserter(setup_));
    add_main_loop(run);
    std::ranges::move(after_, std::back_inserter(main_));

    std::vector<Kernel> kernels = needed_by(main_, setup_, buffers_);
    std::ranges::move(main_, std::back_inserter(kernels));
    return kernels;
  }

 private:
  /// Gives `kernels` other arguments, and their own copy of what the set-up program makes of those.
  /// Returns the kernels that make it.
  std::vector<Kernel> take_own(std::vector<Kernel>& kernels,
                               const std::function<int(int, int)>& argument) {
    std::vector<Kernel> makers = needed_by(kernels, setup_, buffers_);
    std::erase_if(makers, [&](const Kernel& each) {
      return !ownership_.origins.contains(owner(buffers_, each.output.buffer));
    });
    std::map<int, int> names;
    const Renaming name = [&](int id) {
      if (!ownership_.origins.contains(owner(buffers_, id))) return id;
      if (names.contains(id)) return names.at(id);
      if (const auto member = ownership_.members.find(id); member != ownership_.members.end()) {
        return names[id] = argument(id, member->second.step);
      }
      Buffer own = buffers_[id];
      if (own.alias) own.alias->whole = name(own.alias->whole);
      return names[id] = add_buffer(own);
    };
    for (auto* each : {&makers, &kernels}) {
      for (Kernel& kernel : *each) kernel.rename_buffers(name);
    }
    return makers;
  }

  int add_buffer(const Buffer& like) {
    buffers_.push_back(like);
    return static_cast<int>(buffers_.size()) - 1;
  }

  int stepped(int argument, int step) {
    Buffer buffer = buffers_[argument];
    buffer.alias = {.whole = argument,
                    .stride = step * periods_.layers,
                    .limit = periods_.iterations,
                    .depth = depth_,
                    .is_in_table = true};
    return add_buffer(buffer);
  }

  /// What the main program reads of its results gets a row for each iteration.
  void add_setup_loop(const std::vector<Kernel>& makers) {
    if (makers.empty()) return;
    std::set<int> made, read;
    for (const Kernel& kernel : makers) made.insert(owner(buffers_, kernel.output.buffer));
    for (const Kernel& kernel : body_) {
      for (const int buffer : kernel.buffers()) read.insert(owner(buffers_, buffer));
    }
    Kernel opening = setup_bracket(periods_.iterations, depth_, makers.front().source, buffers_);
    for (const Kernel& kernel : makers) {
      for (const int buffer : kernel.buffers()) {
        if (!made.contains(owner(buffers_, buffer))) hold(opening, buffer);
      }
    }
    for (const int buffer : made) {
      if (read.contains(buffer)) give_rows(buffer, periods_.iterations, depth_, buffers_);
    }
    add_between(opening, makers, setup_);
  }

  void add_main_loop(int run) {
    Bracket bracket{
        .limit = periods_.iterations, .depth = depth_, .layers = Bracket::OverLayers{run}};
    for (const auto& each : layers_.next_source) {
      bracket.layers->next_source[each.first] = layers_.later(each.first, periods_.layers);
    }
    Kernel opening{.output = {add_nothing(buffers_)}};
    hold(opening, opening.output.buffer);
    std::set<int> outside;
    for (const auto* kernels : {&main_, &after_}) {
      for (const Kernel& kernel : *kernels) {
        for (const int buffer : kernel.buffers()) outside.insert(owner(buffers_, buffer));
      }
    }
    for (const Kernel& kernel : body_) {
      for (const int buffer : kernel.buffers()) {
        if (outside.contains(owner(buffers_, buffer))) hold(opening, buffer);
      }
    }
    opening.bracket = std::make_shared<const Bracket>(std::move(bracket));
    add_between(opening, body_, main_);
  }

  const Layers& layers_;
  const Ownership& ownership_;
  const Periods& periods_;
  std::vector<Buffer>& buffers_;
  std::vector<Kernel> setup_;
  std::vector<Kernel> main_;  // as far as it is written
  std::vector<Kernel> body_;
  std::vector<Kernel> after_;
  int depth_ = 0;  // one past those of the loops in the body
};

}  // namespace

void add_layer_loops(const Shortened& shortened, int64_t inputs, int64_t outputs,
                     Schedule& schedule) {
  std::ranges::stable_partition(schedule.kernels, &Kernel::is_setup);
  add_missing_outputs(shortened, static_cast<int>(inputs), static_cast<int>(outputs), schedule);
  for (const auto& [run, layers] : shortened.runs) {
    const Ownership ownership(schedule, find_members(layers, inputs, schedule.buffers));
    const std::optional<Periods> periods =
        find_periods(schedule, ownership, layers.count - layers.kept);
    if (!periods) throw IrregularLayers{run};
    rename_everywhere(schedule, [&](int id) {
      return periods->carried.contains(id) ? periods->carried.at(id) : id;
    });
    schedule.kernels = LayerLoopWriter(layers, ownership, *periods, schedule).write(run);
  }
}

void shard_like_kept_layers(const Shortened& shortened, Executable& interface) {
  for (const auto& [run, layers] : shortened.runs) {
    for (const Layers::Family& family : layers.families) {
      auto& tensors = family.is_output ? interface.outputs : interface.inputs;
      for (int64_t layer = 1; layer < layers.count; ++layer) {
        const Placement first = tensors[family.first].placement;
        const Placement own = std::exchange(tensors[family.of(layer)].placement, first);
        if (layer < layers.kept && own != first) throw IrregularLayers{run};
      }
    }
  }
}

std::vector<size_t> listed_kernels(const Schedule& schedule) {
  std::vector<size_t> listed;
  size_t opening = 0;
  for (size_t i = 0; i < schedule.kernels.size(); ++i) {
    const Kernel& kernel = schedule.kernels[i];
    if (!brackets_layers(kernel)) {
      if (!kernel.is_setup) listed.push_back(i);
    } else if (kernel.bracket->side == Bracket::Side::opens) {
      opening = i;
    } else {
      for (int64_t row = 1; row < kernel.bracket->limit; ++row) {
        for (size_t each = opening + 1; each < i; ++each) listed.push_back(each);
      }
    }
  }
  return listed;
}

}  // namespace tilery::compiler
