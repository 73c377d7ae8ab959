#include "kernel/access.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "tilery/arch/error.hpp"
#include "tilery/arch/invariant.hpp"
#include "tilery/arch/isa.hpp"

namespace tilery::compiler {
namespace {

int64_t signed_ceil_div(int64_t value, int64_t step) {
  return value / step + (value % step > 0 ? 1 : 0);
}

/// `value + step * distance`, to be taken up to `times` times. Only padding can reach far enough to
/// fail, since no tensor is that large.
int64_t moved(int64_t value, int64_t step, int64_t distance, int64_t times) {
  const double exact =
      static_cast<double>(value) + static_cast<double>(step) * static_cast<double>(distance);
  if (std::abs(exact) * static_cast<double>(times) > 0x1p52) {
    throw Error("a view reaches more than 2^52 elements outside its source");
  }
  return value + step * distance;
}

/// The side that a guard bounds, if the address moves along it and nowhere else.
std::optional<Side> guarded_side(const Guard& guard, const AffineIndex& address) {
  std::optional<int64_t> stride;
  for (size_t axis = 0; axis < guard.steps.size(); ++axis) {
    const int64_t step = guard.steps[axis];
    if (step == 0) continue;
    if (step < 0 || address.steps[axis] % step != 0) return std::nullopt;
    if (stride && *stride != address.steps[axis] / step) return std::nullopt;
    stride = address.steps[axis] / step;
  }
  if (!stride) return std::nullopt;
  return Side{guard.steps, *stride, std::pair(guard.begin, guard.end)};
}

}  // namespace

AxisSet axes_of(const std::vector<int64_t>& steps) {
  AxisSet axes = 0;
  for (size_t axis = 0; axis < steps.size(); ++axis) {
    if (steps[axis] != 0) axes |= only(axis);
  }
  return axes;
}

std::pair<int64_t, int64_t> reach(const AffineIndex& index, const Shape& extents) {
  std::pair range(index.offset, index.offset);
  for (size_t axis = 0; axis < index.steps.size(); ++axis) {
    const int64_t span = index.steps[axis] * (extents[axis] - 1);
    (span < 0 ? range.first : range.second) += span;
  }
  return range;
}

Substitution::Substitution(size_t old_count, Shape new_extents)
    : old_axes(old_count, {0, std::vector<int64_t>(new_extents.size())}),
      extents(std::move(new_extents)) {}

AffineIndex Substitution::apply(const AffineIndex& index) const {
  AffineIndex result{index.offset, std::vector<int64_t>(extents.size())};
  for (size_t old_axis = 0; old_axis < index.steps.size(); ++old_axis) {
    const int64_t step = index.steps[old_axis];
    if (step == 0) continue;
    result.offset = moved(result.offset, step, old_axes[old_axis].offset, 1);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] <= 1) continue;
      result.steps[axis] =
          moved(result.steps[axis], step, old_axes[old_axis].steps[axis], extents[axis]);
    }
  }
  return result;
}

AxisSet Access::axes() const {
  AxisSet axes = axes_of(address.steps);
  for (const Guard& each : guards) axes |= axes_of(each.steps);
  return axes;
}

bool Access::guard(const AffineIndex& index, int64_t limit, const Shape& extents) {
  const auto [least, greatest] = reach(index, extents);
  if (least >= 0 && greatest < limit) return true;
  if (greatest < 0 || least >= limit) return false;

  // In lowest terms with a positive lead, so that guards along one line can be intersected.
  Guard added{index.steps, -index.offset, limit - index.offset};
  int64_t divisor = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) added.steps[axis] = 0;
    divisor = std::gcd(divisor, added.steps[axis]);
  }
  const bool flip = added.steps[std::countr_zero(axes_of(added.steps))] < 0;
  for (int64_t& step : added.steps) step /= flip ? -divisor : divisor;
  const int64_t begin = flip ? 1 - added.end : added.begin;
  const int64_t end = flip ? 1 - added.begin : added.end;
  added.begin = signed_ceil_div(begin, divisor);
  added.end = signed_ceil_div(end, divisor);

  auto same = std::ranges::find(guards, added.steps, &Guard::steps);
  if (same == guards.end()) same = guards.insert(same, added);
  const auto [lowest, highest] = reach({0, added.steps}, extents);
  same->begin = std::max({same->begin, added.begin, lowest});
  same->end = std::min({same->end, added.end, highest + 1});
  return same->begin < same->end;
}

bool Access::operator==(const Access& other) const {
  // The fills are compared as bits: NaN equals itself and -0 differs from 0.
  return buffer == other.buffer && address == other.address && guards == other.guards &&
         (guards.empty() || std::bit_cast<uint64_t>(fill) == std::bit_cast<uint64_t>(other.fill));
}

std::optional<Access> substitute(const Access& access, const Substitution& change) {
  Access result{access.buffer, change.apply(access.address), {}, access.fill};
  for (const Guard& guard : access.guards) {
    const AffineIndex index = change.apply({-guard.begin, guard.steps});
    if (!result.guard(index, guard.end - guard.begin, change.extents)) return std::nullopt;
  }
  return result;
}

bool Side::is_window() const { return !std::has_single_bit(axes_of(steps)); }

int64_t Side::length(const Shape& sizes) const {
  int64_t elements = 1;
  for (size_t axis = 0; axis < steps.size(); ++axis) elements += steps[axis] * (sizes[axis] - 1);
  return elements;
}

std::optional<std::vector<Side>> box_sides(const Access& access, const Shape& extents) {
  if (access.guards.size() > arch::kDims) return std::nullopt;
  std::vector<Side> sides;
  AxisSet guarded = 0;
  for (const Guard& guard : access.guards) {
    const std::optional<Side> side = guarded_side(guard, access.address);
    if (!side || (guarded & axes_of(guard.steps)) != 0) return std::nullopt;
    guarded |= axes_of(guard.steps);
    sides.push_back(*side);
  }

  const std::vector<int64_t>& strides = access.address.steps;
  std::vector<size_t> rest;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (strides[axis] != 0 && !contains(guarded, axis)) rest.push_back(axis);
  }
  std::ranges::stable_sort(rest, {}, [&](size_t axis) { return strides[axis]; });
  for (const size_t axis : rest) {
    const Side* last = sides.size() > access.guards.size() ? &sides.back() : nullptr;
    const bool overlaps = last != nullptr && last->stride > 0 &&
                          strides[axis] % last->stride == 0 &&
                          strides[axis] / last->stride < last->length(extents);
    if (!overlaps) sides.push_back({std::vector<int64_t>(strides.size()), strides[axis]});
    sides.back().steps[axis] = strides[axis] / sides.back().stride;
  }
  return sides;
}

bool slides(const Access& access, const Shape& extents) {
  return std::ranges::any_of(present(box_sides(access, extents)), &Side::is_window);
}

}  // namespace tilery::compiler
