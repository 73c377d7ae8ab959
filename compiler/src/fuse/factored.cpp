#include "fuse/factored.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>
#include <set>

namespace tilery::compiler {
namespace {

// With a reduced axis or two, more would slow the search.
constexpr int64_t kMaxFactoredAxes = 6;

/// Where an axis ends and the next begins, each as a distance in row-major order.
using Cuts = std::set<int64_t>;

int64_t elements_of(const Shape& shape) { return TensorType{DType::fp32, shape}.elements(); }

bool has_few_axes(const Shape& shape) {
  return std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }) <=
         kMaxFactoredAxes;
}

/// Between those of the axes from `first` up to `end` that the value cannot merge.
void add_cuts(const Fragment& value, size_t first, size_t end, Cuts& cuts) {
  std::optional<size_t> inner;
  int64_t stride = 1;
  for (size_t axis = end; axis-- > first; stride *= value.shape[axis]) {
    if (value.shape[axis] == 1) continue;
    if (inner && !value.expression.can_merge(axis, *inner, value.shape[*inner]))
      cuts.insert(stride);
    inner = axis;
  }
}

/// Nothing if a cut does not divide its axis evenly.
std::optional<Shape> cut_at(const Shape& shape, const Cuts& cuts) {
  Shape factors;
  int64_t stride = 1;
  for (const int64_t extent : std::views::reverse(shape)) {
    const int64_t end = stride * extent;
    for (auto cut = cuts.upper_bound(stride); cut != cuts.end() && *cut < end; stride = *cut++) {
      if (*cut % stride != 0 || end % *cut != 0) return std::nullopt;
      factors.push_back(*cut / stride);
    }
    factors.push_back(end / stride);
    stride = end;
  }
  std::ranges::reverse(factors);
  return factors;
}

/// For each axis of `whole`, the extents that it has in `factored`.
std::vector<Shape> factors_of(const Shape& whole, const Shape& factored) {
  std::vector<Shape> factors;
  auto next = factored.begin();
  for (const int64_t extent : whole) {
    Shape& own = factors.emplace_back(1, *next++);
    while (elements_of(own) < extent) own.push_back(*next++);
  }
  return factors;
}

AxisSet varying_axes(const Fragment& value) {
  return value.expression.axes(value.hidden_axes())[value.expression.root()];
}

}  // namespace

bool varies_along(const Fragment& value, std::span<const size_t> axes) {
  const AxisSet varying = varying_axes(value);
  return std::ranges::all_of(axes, [&](size_t axis) { return contains(varying, axis); });
}

int64_t repeats_of(const Fragment& value) {
  const AxisSet varying = varying_axes(value);
  int64_t repeats = 1;
  for (size_t axis = 0; axis < value.shape.size(); ++axis) {
    if (value.shape[axis] > 1 && !contains(varying, axis)) repeats *= value.shape[axis];
  }
  return repeats;
}

std::optional<std::vector<Fragment>> Factorer::aligned(std::span<const Fragment* const> values,
                                                       const Shape& shape) const {
  Cuts cuts;
  for (const Fragment* value : values) add_cuts(*value, 0, value->shape.size(), cuts);
  const std::optional<Shape> factored = cut_at(shape, cuts);
  if (!factored || !has_few_axes(*factored)) return std::nullopt;
  std::vector<Fragment> results;
  for (const Fragment* value : values) {
    std::optional<Fragment> result = composer_.reshape(*value, *factored);
    if (!result) return std::nullopt;
    results.push_back(std::move(*result));
  }
  return results;
}

std::optional<Fragment> Factorer::view(const ir::Node& node, const Fragment& source) const {
  const auto& whole = std::get<ir::View>(node.primitive);
  const Shape& from = graph_.type(node.operands[0]).shape;
  const Shape& to = node.type.shape;
  const std::vector<Shape> source_factors = factors_of(from, source.shape);
  std::vector<Shape> factors;
  AxisSet long_axes = 0;
  for (const int64_t extent : to) {
    if (extent > 1) long_axes |= only(factors.size());
    factors.push_back({extent});
  }
  const auto axes_along = [&](size_t d) { return axes_of(whole.index[d].steps) & long_axes; };
  for (size_t d = 0; d < from.size(); ++d) {
    if (source_factors[d].size() == 1) continue;
    if (!std::has_single_bit(axes_along(d))) return std::nullopt;
    const size_t axis = std::countr_zero(axes_along(d));
    if (whole.index[d].offset != 0 || whole.index[d].steps[axis] != 1 ||
        factors[axis] != Shape{from[d]}) {
      return std::nullopt;
    }
    factors[axis] = source_factors[d];
  }

  Shape shape;
  std::vector<size_t> first;  // of each axis's factors
  for (const Shape& own : factors) {
    first.push_back(shape.size());
    shape.insert(shape.end(), own.begin(), own.end());
  }
  if (!has_few_axes(shape)) return std::nullopt;
  ir::View view{{}, whole.fill};
  for (size_t d = 0; d < from.size(); ++d) {
    if (source_factors[d].size() > 1) {
      for (size_t i = 0; i < source_factors[d].size(); ++i) {
        view.index.push_back({0, Shape(shape.size())});
        view.index.back().steps[first[std::countr_zero(axes_along(d))] + i] = 1;
      }
      continue;
    }
    view.index.push_back({whole.index[d].offset, Shape(shape.size())});
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (factors[axis].size() > 1 && whole.index[d].steps[axis] != 0) return std::nullopt;
      view.index.back().steps[first[axis]] = whole.index[d].steps[axis];
    }
  }
  return composer_.view(source, shape, view);
}

std::optional<FactoredProduct> Factorer::product(const ir::Node& node, const Fragment& lhs,
                                                 const Fragment& rhs) const {
  const auto& whole = std::get<ir::Contract>(node.primitive);
  std::map<char, Cuts> cuts;
  std::map<char, int64_t> extents;
  const auto add_operand = [&](const Fragment& operand, const std::string& letters, Value value) {
    const Shape& shape = graph_.type(value).shape;
    const std::vector<Shape> factors = factors_of(shape, operand.shape);
    for (size_t axis = 0, first = 0; axis < shape.size(); first += factors[axis++].size()) {
      add_cuts(operand, first, first + factors[axis].size(), cuts[letters[axis]]);
      extents[letters[axis]] = shape[axis];
    }
  };
  add_operand(lhs, whole.lhs, node.operands[0]);
  add_operand(rhs, whole.rhs, node.operands[1]);

  std::map<char, std::pair<std::string, Shape>> parts;  // each letter's new ones, and their extents
  char next = 'A';
  for (const auto& [letter, own] : cuts) {
    const auto is_in = [each = letter](const std::string& letters) {
      return letters.find(each) != std::string::npos;
    };
    const std::optional<Shape> factors = cut_at({extents[letter]}, own);
    const bool is_batch = is_in(whole.lhs) && is_in(whole.rhs) && is_in(whole.result);
    if (!factors || (!own.empty() && !is_batch)) return std::nullopt;
    parts[letter].second = *factors;
    while (parts[letter].first.size() < factors->size()) parts[letter].first += next++;
  }
  const auto spell = [&](const std::string& old, std::string& letters) {
    Shape shape;
    for (const char letter : old) {
      const auto& [own, factors] = parts[letter];
      letters += own;
      shape.insert(shape.end(), factors.begin(), factors.end());
    }
    return shape;
  };
  ir::Contract equation;
  std::optional<Fragment> left = composer_.reshape(lhs, spell(whole.lhs, equation.lhs));
  std::optional<Fragment> right = composer_.reshape(rhs, spell(whole.rhs, equation.rhs));
  const Shape shape = spell(whole.result, equation.result);
  if (!left || !right || !has_few_axes(shape)) return std::nullopt;
  return FactoredProduct{equation, std::move(*left), std::move(*right), {node.type.dtype, shape}};
}

}  // namespace tilery::compiler
