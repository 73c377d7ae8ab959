// A loop nest's mapping as text, for people and for files.
#include <fmt/core.h>

#include "schedule/nest/nest_builder.hpp"

namespace tilery::compiler {
namespace {

using Keep = Staging::Keep;

std::string product(const Shape& sizes, AxisSet bracketed = 0) {
  std::string text;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!text.empty()) text += 'x';
    text +=
        contains(bracketed, axis) ? fmt::format("({})", sizes[axis]) : std::to_string(sizes[axis]);
  }
  return text.empty() ? "1" : text;
}

std::string words_for(const Staging& staging) {
  std::string text;
  if (staging.sharers > 1) {
    text = fmt::format(" multicast to {} {}", staging.sharers,
                       staging.is_direct ? "scratchpads" : "cores");
  }
  if (staging.keep == Keep::nowhere) return text;
  return fmt::format("{}{} kept in {}", text, text.empty() ? "" : " and",
                     staging.keep == Keep::scratchpad ? "the scratchpad" : "shared SRAM");
}

}  // namespace

std::string NestBuilder::describe(const Mapping& mapping) const {
  const AxisSet reduced =
      problem_.kernel.reduced | (problem_.producer ? problem_.producer->kernel.reduced : 0);
  std::string text =
      fmt::format("tile {} of {}, cores {}", product(mapping.tiling.sizes, reduced),
                  product(problem_.kernel.extents, reduced), product(mapping.split, reduced));
  for (size_t i = 0; i < mapping.loops.size(); ++i) {
    text += fmt::format("{} i{}", i == 0 ? ", loops" : "", mapping.loops[i]);
  }
  for (size_t operand = 0; operand < kOperandNames.size(); ++operand) {
    const std::string staging = words_for(mapping.stagings[operand]);
    if (!staging.empty()) text += fmt::format(", {}{}", kOperandNames[operand], staging);
  }
  return text;
}

std::string NestBuilder::to_text(const Mapping& mapping) const {
  std::string text = fmt::format("tile={} lanes=i{} cores={}", product(mapping.tiling.sizes),
                                 mapping.tiling.lane_axis, product(mapping.split));
  for (size_t i = 0; i < mapping.loops.size(); ++i) {
    text += fmt::format("{}i{}", i == 0 ? " loops=" : ",", mapping.loops[i]);
  }
  if (!mapping.loops.empty() && mapping.copies != 2)
    text += fmt::format(" copies={}", mapping.copies);
  if (mapping.sums != 2) text += fmt::format(" sums={}", mapping.sums);
  for (size_t operand = 0; operand < kOperandNames.size(); ++operand) {
    const auto [keep, sharers, is_direct] = mapping.stagings[operand];
    if (sharers > 0) {
      text += fmt::format(" {}.{}={}", kOperandNames[operand], is_direct ? "multicast" : "share",
                          sharers);
    }
    if (keep == Keep::nowhere) continue;
    text += fmt::format(" {}.keep={}", kOperandNames[operand],
                        keep == Keep::scratchpad ? "scratchpad" : "shared_sram");
  }
  return text;
}

}  // namespace tilery::compiler
