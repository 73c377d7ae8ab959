// How a loop nest reaches memory: affine addresses, with guards for padding.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tilery/compiler/primitives.hpp"

namespace tilery::compiler {

/// A set of a loop nest's axes, a bit for each.
using AxisSet = uint64_t;
constexpr bool contains(AxisSet set, size_t axis) { return (set >> axis & 1) != 0; }
constexpr AxisSet only(size_t axis) { return AxisSet{1} << axis; }
constexpr AxisSet first_axes(size_t count) { return only(count) - 1; }
/// The axes whose step is not 0.
AxisSet axes_of(const std::vector<int64_t>& steps);

/// The least and the greatest value of `index` over a nest that is not empty.
std::pair<int64_t, int64_t> reach(const AffineIndex& index, const Shape& extents);

/// A change of axes: each old axis as a function of the new ones.
struct Substitution {
  std::vector<AffineIndex> old_axes;
  Shape extents;  ///< of the new axes

  /// Every old axis is 0 until it is given a value.
  Substitution(size_t old_count, Shape new_extents);
  void rename(size_t old_axis, size_t new_axis) { old_axes[old_axis].steps[new_axis] = 1; }
  /// Axes of extent 1 get the step 0, so that equal functions compare equal.
  [[nodiscard]] AffineIndex apply(const AffineIndex& index) const;
};

/// Holds where `begin <= sum(steps * i) < end`.
struct Guard {
  std::vector<int64_t> steps;
  int64_t begin = 0;
  int64_t end = 0;
  bool operator==(const Guard&) const = default;
};

/// Element `address` of a buffer where every guard holds, and `fill` elsewhere.
struct Access {
  int buffer = -1;
  AffineIndex address;
  std::vector<Guard> guards;
  double fill = 0;

  [[nodiscard]] AxisSet axes() const;
  /// Requires `0 <= index < limit`. Returns false if then no element is ever read.
  bool guard(const AffineIndex& index, int64_t limit, const Shape& extents);
  bool operator==(const Access& other) const;
};

/// Nothing if no element is read any more, which leaves only the fill.
std::optional<Access> substitute(const Access& access, const Substitution& change);

/// One side of the box that a tile of an access is copied as. Axes that slide over the same
/// elements, as a convolution's output and kernel rows do, share a side, so that each element is
/// copied once.
struct Side {
  std::vector<int64_t> steps;  ///< of each axis along this side; none is negative
  int64_t stride = 0;          ///< in the buffer
  std::optional<std::pair<int64_t, int64_t>> bounds;  ///< of the guard on this side

  [[nodiscard]] bool is_window() const;
  /// Elements along this side when the axes have these sizes.
  [[nodiscard]] int64_t length(const Shape& sizes) const;
};

/// Nothing if the guards are not the faces of a box that one copy instruction can fill.
std::optional<std::vector<Side>> box_sides(const Access& access, const Shape& extents);
/// Whether one of those sides, which it must have, is a window.
bool slides(const Access& access, const Shape& extents);

}  // namespace tilery::compiler
