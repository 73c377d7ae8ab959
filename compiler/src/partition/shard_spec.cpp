#include "partition/shard_spec.hpp"

#include <algorithm>

#include "kernel/access.hpp"
#include "tilery/arch/invariant.hpp"

namespace tilery::compiler {
namespace {

/// A view's index, split into whole rounds of dealing and a position within one.
struct Rounds {
  Rounds(const AffineIndex& index, int64_t round) : within(index) {
    within.offset = (index.offset % round + round) % round;
    whole.offset = index.offset - within.offset;
    for (int64_t& step : within.steps) {
      whole.steps.push_back(step % round == 0 ? step : 0);
      step -= whole.steps.back();
    }
  }

  AffineIndex whole;
  AffineIndex within;
};

}  // namespace

int64_t Cut::run(const Shape& shape) const {
  if (is_whole()) return 0;
  int64_t elements = block;
  for (size_t inner = axis + 1; inner < shape.size(); ++inner) elements *= shape[inner];
  return elements;
}

Cut cut_at(const std::string& letters, char letter, int64_t block) {
  const size_t axis = letters.find(letter);
  return axis == std::string::npos ? Cut{} : Cut{static_cast<int64_t>(axis), block};
}

bool CutRules::suits(Value value, Cut cut) const {
  if (cut.is_whole()) return true;
  const TensorType& type = graph_.type(value);
  return type.elements() > 0 && cut.block > 0 && cut.block <= type.shape[cut.axis] &&
         type.shape[cut.axis] % (cut.block * chips_) == 0;
}

TensorType CutRules::local_type(Value value, Cut cut) const {
  TensorType type = graph_.type(value);
  if (!cut.is_whole()) type.shape[cut.axis] /= chips_;
  return type;
}

std::optional<Cut> CutRules::with_run(Value value, int64_t run) const {
  const Shape& shape = graph_.type(value).shape;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; run /= shape[axis--]) {
    if (suits(value, {axis, run})) return Cut{axis, run};
    if (run % shape[axis] != 0) break;
  }
  return std::nullopt;
}

// The cut axis must move one axis of the source, and no element may come from another chip's block.
std::optional<Cut> CutRules::source_cut(Value view, Cut cut) const {
  const std::vector<AffineIndex>& index = std::get<ir::View>(node(view).primitive).index;
  const auto moves = [&](const AffineIndex& each) { return each.steps[cut.axis] != 0; };
  const auto moved = std::ranges::find_if(index, moves);
  if (moved == index.end()) return Cut{};
  const Cut source{moved - index.begin(), moved->steps[cut.axis] * cut.block};
  if (std::ranges::count_if(index, moves) > 1 || !suits(node(view).operands[0], source)) return {};

  Shape one_block = graph_.type(view).shape;
  one_block[cut.axis] = cut.block;
  const auto [least, greatest] = reach(Rounds(*moved, source.block * chips_).within, one_block);
  if (least < 0 || greatest >= source.block) return std::nullopt;
  return source;
}

std::optional<std::vector<Cut>> CutRules::wanted(Value value, Cut cut) const {
  const ir::Primitive& primitive = node(value).primitive;
  const std::vector<Value>& operands = node(value).operands;
  const auto one = [](std::optional<Cut> source) {
    return source ? std::optional(std::vector{*source}) : std::nullopt;
  };
  const auto moved_by = [&](int64_t axes) { return Cut{cut.axis + axes, cut.block}; };

  if (std::holds_alternative<ir::View>(primitive)) return one(source_cut(value, cut));
  if (std::holds_alternative<ir::Reshape>(primitive)) {
    return one(with_run(operands[0], cut.run(graph_.type(value).shape)));
  }
  if (const auto* reduce = std::get_if<ir::Reduce>(&primitive)) {
    for (const int64_t axis : reduce->axes) cut.axis += axis <= cut.axis ? 1 : 0;
    return one(cut);
  }
  if (const auto* equation = std::get_if<ir::Contract>(&primitive)) {
    const char letter = equation->result[cut.axis];
    return std::vector{cut_at(equation->lhs, letter, cut.block),
                       cut_at(equation->rhs, letter, cut.block)};
  }
  if (std::holds_alternative<ir::Gather>(primitive)) {
    const int64_t rank = graph_.type(operands[1]).rank();
    return cut.axis < rank ? std::vector{Cut{}, cut} : std::vector{moved_by(1 - rank), Cut{}};
  }
  if (std::holds_alternative<ir::Scatter>(primitive)) {
    if (cut.axis == 0) return std::nullopt;
    return std::vector{cut, Cut{}, moved_by(graph_.type(operands[1]).rank() - 1)};
  }
  if (std::holds_alternative<CustomKernel>(primitive)) return std::nullopt;
  const auto* scan = std::get_if<ir::Scan>(&primitive);
  const auto* sort = std::get_if<ir::Sort>(&primitive);
  if ((scan != nullptr && scan->axis == cut.axis) || (sort != nullptr && sort->axis == cut.axis)) {
    return std::nullopt;
  }
  return std::vector(operands.size(), cut);
}

std::optional<std::vector<Cut>> CutRules::operand_cuts(Value value, Cut cut) const {
  const std::vector<Value>& operands = node(value).operands;
  if (cut.is_whole()) return std::vector<Cut>(operands.size());
  if (!suits(value, cut)) return std::nullopt;
  std::optional<std::vector<Cut>> cuts = wanted(value, cut);
  for (size_t i = 0; cuts && i < operands.size(); ++i) {
    if (!suits(operands[i], (*cuts)[i])) return std::nullopt;
  }
  return cuts;
}

std::optional<Cut> CutRules::result_cut(Value value, size_t position, Cut cut) const {
  const ir::Primitive& primitive = node(value).primitive;
  if (graph_.type(value).elements() == 0) return std::nullopt;
  if (std::holds_alternative<ir::Reshape>(primitive)) {
    return with_run(value, cut.run(graph_.type(node(value).operands[0]).shape));
  }
  const auto* view = std::get_if<ir::View>(&primitive);
  for (int64_t axis = 0; axis < graph_.type(value).rank(); ++axis) {
    const int64_t step = view != nullptr ? view->index[cut.axis].steps[axis] : 1;
    if (step <= 0) continue;
    const Cut result{axis, cut.block / step};
    const std::optional<std::vector<Cut>> cuts = operand_cuts(value, result);
    if (cuts && (*cuts)[position] == cut) return result;
  }
  return std::nullopt;
}

ir::Primitive CutRules::local_primitive(Value value, Cut cut) const {
  ir::Primitive primitive = node(value).primitive;
  auto* view = std::get_if<ir::View>(&primitive);
  const Cut source = view != nullptr && !cut.is_whole() ? present(source_cut(value, cut)) : Cut{};
  if (source.is_whole()) return primitive;
  AffineIndex& index = view->index[source.axis];
  const Rounds rounds(index, source.block * chips_);
  index.offset = rounds.whole.offset / chips_ + rounds.within.offset;
  for (size_t axis = 0; axis < index.steps.size(); ++axis) {
    index.steps[axis] = rounds.whole.steps[axis] / chips_ + rounds.within.steps[axis];
  }
  return primitive;
}

}  // namespace tilery::compiler
