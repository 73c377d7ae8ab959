#include "schedule/nest/mapping_text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tilery::compiler {
namespace {

using arch::Engine;
using Keep = Staging::Keep;

constexpr std::array<std::string_view, 2> kOperands = {"streamed", "stationary"};

std::string product(const Shape& sizes, AxisSet bracketed = 0, AxisSet shown = ~AxisSet{0}) {
  std::string text;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!contains(shown, axis)) continue;
    if (!text.empty()) text += 'x';
    text +=
        contains(bracketed, axis) ? fmt::format("({})", sizes[axis]) : std::to_string(sizes[axis]);
  }
  return text.empty() ? "1" : text;
}

std::string describe(const Staging& staging) {
  std::string text;
  if (staging.sharers > 1) text = fmt::format(" shared by {} cores", staging.sharers);
  if (staging.keep == Keep::nowhere) return text;
  return fmt::format("{}{} kept in {}", text, text.empty() ? "" : " and",
                     staging.keep == Keep::scratchpad ? "the scratchpad" : "shared SRAM");
}

class NestWriter {
 public:
  NestWriter(const Problem& problem, const TilePlan& plan, const Mapping& mapping,
             const Needs& needs)
      : problem_(problem), plan_(plan), mapping_(mapping), needs_(needs) {}

  std::string write() {
    for (size_t axis = 0; axis < problem_.rank(); ++axis) {
      const int64_t cores = mapping_.split[axis];
      line(0, fmt::format("i{}: {} {}in tiles of {}{}", axis, problem_.kernel.extents[axis],
                          problem_.is_reduced(axis) ? "reduced, " : "", plan_.sizes[axis],
                          cores > 1 ? fmt::format(", over {} cores", cores) : ""));
    }
    write_body(0);
    return text_;
  }

 private:
  void line(size_t depth, const std::string& text) {
    text_ += std::string(2 * depth, ' ') + text + '\n';
  }

  void write_body(size_t depth) {
    write_steps(depth, true);
    if (depth < mapping_.loops.size()) {
      line(depth,
           fmt::format("for {} tiles along i{}:", needs_.counts()[depth], mapping_.loops[depth]));
      write_body(depth + 1);
    }
    write_steps(depth, false);
  }

  void write_steps(size_t depth, bool early) {
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      if (mapping_.depth_of(step.axes) == depth && plan_.is_early(step, mapping_) == early)
        line(depth, work(i));
    }
  }

  [[nodiscard]] std::string tile(int index) const {
    const Tile& room = plan_.tiles[index];
    if (room.is_resident) {
      const AxisSet axes = room.term < 0 ? room.axes : problem_.axes[room.term];
      return fmt::format("t{} [{}, in place]", index,
                         product(plan_.sizes, problem_.kernel.reduced, axes));
    }
    const int64_t copies = needs_.copies(index);
    return fmt::format("t{} [{}, {} B{}]", index,
                       product(plan_.sizes, problem_.kernel.reduced, room.axes), room.bytes(),
                       copies > 1 ? fmt::format(", {} copies", copies) : "");
  }

  [[nodiscard]] std::string work(size_t index) const {
    const Step& step = plan_.steps[index];
    const int copied = step.engine == Engine::store ? step.reads[0] : step.writes;
    if (plan_.tiles[copied].is_resident && step.engine != Engine::vector) {
      return step.engine == Engine::store ? fmt::format("leave t{} in the scratchpad", copied)
                                          : fmt::format("find {} in the scratchpad", tile(copied));
    }
    const std::string_view memory = step.in_dram ? "DRAM" : "shared SRAM";
    std::string reads;
    for (const int each : step.reads)
      reads += fmt::format("{}t{}", reads.empty() ? "" : ", ", each);
    switch (step.engine) {
      case Engine::load: break;
      case Engine::store: return fmt::format("store {} to {}", reads, memory);
      case Engine::matrix: return fmt::format("matmul {} from {}", tile(step.writes), reads);
      case Engine::vector:
        return fmt::format("vector {} from {} in {} lane steps", tile(step.writes),
                           reads.empty() ? "constants" : reads, step.program->size());
    }
    std::string text = fmt::format("load {} from {}", tile(step.writes), memory);
    if (index >= plan_.operands.size()) return text;
    const std::string staging = describe(mapping_.stagings[index]);
    return fmt::format("{}: {}{}{}", text, kOperands[index], staging.empty() ? "" : ",", staging);
  }

  const Problem& problem_;
  const TilePlan& plan_;
  const Mapping& mapping_;
  const Needs& needs_;
  std::string text_;
};

}  // namespace

std::string describe(const Kernel& kernel, const Mapping& mapping) {
  std::string text =
      fmt::format("tile {} of {}, cores {}", product(mapping.tiling.sizes, kernel.reduced),
                  product(kernel.extents, kernel.reduced), product(mapping.split, kernel.reduced));
  for (size_t i = 0; i < mapping.loops.size(); ++i) {
    text += fmt::format("{} i{}", i == 0 ? ", loops" : "", mapping.loops[i]);
  }
  for (size_t operand = 0; operand < kOperands.size(); ++operand) {
    const std::string staging = describe(mapping.stagings[operand]);
    if (!staging.empty()) text += fmt::format(", {}{}", kOperands[operand], staging);
  }
  return text;
}

std::string describe_loops(const Problem& problem, const TilePlan& plan, const Mapping& mapping,
                           const Needs& needs) {
  return NestWriter(problem, plan, mapping, needs).write();
}

std::string to_text(const Mapping& mapping) {
  std::string text = fmt::format("tile={} lanes=i{} cores={}", product(mapping.tiling.sizes),
                                 mapping.tiling.lane_axis, product(mapping.split));
  for (size_t i = 0; i < mapping.loops.size(); ++i) {
    text += fmt::format("{}i{}", i == 0 ? " loops=" : ",", mapping.loops[i]);
  }
  if (!mapping.loops.empty() && mapping.copies != 2)
    text += fmt::format(" copies={}", mapping.copies);
  if (mapping.sums != 2) text += fmt::format(" sums={}", mapping.sums);
  for (size_t operand = 0; operand < kOperands.size(); ++operand) {
    const auto [keep, sharers] = mapping.stagings[operand];
    if (sharers > 0) text += fmt::format(" {}.share={}", kOperands[operand], sharers);
    if (keep == Keep::nowhere) continue;
    text += fmt::format(" {}.keep={}", kOperands[operand],
                        keep == Keep::scratchpad ? "scratchpad" : "shared_sram");
  }
  return text;
}

}  // namespace tilery::compiler
