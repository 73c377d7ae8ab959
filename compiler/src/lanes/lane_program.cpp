#include "lanes/lane_program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>

#include "tilery/arch/arithmetic.hpp"
#include "tilery/arch/error.hpp"

namespace tilery::compiler {

using arch::LaneOp;
using arch::LaneStep;

Lane LaneProgram::add(const Node& node) {
  const auto id = static_cast<size_t>(std::ranges::find(nodes_, node) - nodes_.begin());
  if (id == nodes_.size()) nodes_.push_back(node);
  return {static_cast<int>(id)};
}

Lane LaneProgram::input(int position) {
  return add({Node::Kind::input, static_cast<uint32_t>(position)});
}

Lane LaneProgram::constant(uint32_t bits) { return add({Node::Kind::constant, bits}); }

std::optional<uint32_t> LaneProgram::constant_bits(Lane lane) const {
  if (lane.id < 0 || nodes_[lane.id].kind != Node::Kind::constant) return std::nullopt;
  return nodes_[lane.id].bits;
}

Lane LaneProgram::apply(LaneOp op, Lane a, Lane b, Lane c) {
  std::array<Lane, 3> sources = {a, b, c};
  if (std::ranges::all_of(sources, [&](Lane each) { return each.id < 0 || constant_bits(each); })) {
    const auto bits = [&](Lane lane) { return constant_bits(lane).value_or(0); };
    const arch::LaneResult folded = arch::lane_op(op, bits(a), bits(b), bits(c));
    if (folded.fault == arch::FaultCode::none) return constant(folded.value);
  }
  // A step has room for one constant; any other goes through a register.
  Lane immediate;
  for (Lane& source : std::views::reverse(sources)) {
    if (!constant_bits(source) || source == immediate) continue;
    if (immediate.id < 0) {
      immediate = source;
    } else {
      source = add({Node::Kind::operation, 0, LaneOp::mov, {source.id, -1, -1}});
    }
  }
  return add({Node::Kind::operation, 0, op, {sources[0].id, sources[1].id, sources[2].id}});
}

std::vector<int> LaneProgram::last_readers(Lane result) const {
  std::vector<int> last(nodes_.size(), -1);
  last[result.id] = static_cast<int>(nodes_.size());
  for (int id = result.id; id >= 0; --id) {
    if (last[id] < 0) continue;
    for (const int source : nodes_[id].sources) {
      if (source >= 0) last[source] = std::max(last[source], id);
    }
  }
  return last;
}

std::optional<std::vector<LaneStep>> LaneProgram::assemble(Lane result) const {
  const Node& root = nodes_[result.id];
  if (root.kind == Node::Kind::constant) {
    return std::vector<LaneStep>{{LaneOp::mov, 0, {LaneStep::kImmediate}, root.bits}};
  }
  if (root.kind == Node::Kind::input) {
    if (root.bits == 0) return std::vector<LaneStep>{};
    return std::vector<LaneStep>{{LaneOp::mov, 0, {static_cast<uint8_t>(root.bits)}}};
  }

  const std::vector<int> last = last_readers(result);
  std::vector<uint8_t> place(nodes_.size(), LaneStep::kImmediate);
  uint32_t taken = 0;
  for (size_t id = 0; id < nodes_.size(); ++id) {
    if (nodes_[id].kind != Node::Kind::input || last[id] < 0) continue;
    place[id] = static_cast<uint8_t>(nodes_[id].bits);
    taken |= 1U << place[id];
  }
  std::vector<LaneStep> steps;
  for (int id = 0; id <= result.id; ++id) {
    if (nodes_[id].kind != Node::Kind::operation || last[id] < 0) continue;
    LaneStep step{nodes_[id].op};
    for (size_t i = 0; i < step.source.size(); ++i) {
      const int source = nodes_[id].sources[i];
      if (source < 0) continue;
      step.source[i] = place[source];
      step.immediate = constant_bits({source}).value_or(step.immediate);
      if (last[source] == id) taken &= ~(1U << place[source]);
    }
    step.dst = place[id] = static_cast<uint8_t>(std::countr_one(taken));
    if (step.dst >= arch::kLaneRegisters) return std::nullopt;
    taken |= 1U << step.dst;
    steps.push_back(step);
  }
  if (steps.size() > arch::kLaneProgramLength) return std::nullopt;
  return steps;
}

uint32_t element_bits(double value, DType dtype) {
  uint32_t lane = 0;
  if (is_float(dtype)) {
    lane = std::bit_cast<uint32_t>(static_cast<float>(value));
  } else if (dtype == DType::boolean) {
    lane = value != 0 ? 1 : 0;
  } else if (value >= std::numeric_limits<int32_t>::min() &&
             value <= std::numeric_limits<int32_t>::max()) {
    lane = static_cast<uint32_t>(static_cast<int32_t>(value));
  } else {
    throw Error(
        fmt::format("the constant {:.0f} does not fit the 32 bits in which the chip holds {}",
                    value, to_string(dtype)));
  }
  std::array<std::byte, 4> element{};
  arch::write_element(chip_type(dtype), element.data(), lane);
  return std::bit_cast<uint32_t>(element);
}

uint32_t lane_bits(double value, DType dtype) {
  const auto element = std::bit_cast<std::array<std::byte, 4>>(element_bits(value, dtype));
  return arch::read_element(chip_type(dtype), element.data());
}

}  // namespace tilery::compiler
