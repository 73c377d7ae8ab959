// The CPU target computes floats in `double`, and integers and bool in `int64_t`. Storing a result
// then rounds or wraps it to its own type.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "tilery/compiler/tensor_type.hpp"

namespace tilery::cpu {

/// Calls `work` with a zero of the type that `dtype` is computed in.
template <typename Work>
auto with_number(DType dtype, const Work& work) {
  return is_float(dtype) ? work(double{}) : work(int64_t{});
}

/// Unsigned arithmetic wraps, where signed would be undefined.
constexpr uint64_t wrapping(int64_t a) { return static_cast<uint64_t>(a); }

inline double plus(double a, double b) { return a + b; }
inline int64_t plus(int64_t a, int64_t b) {
  return static_cast<int64_t>(wrapping(a) + wrapping(b));
}

/// NaN if either is; -0 is less than +0.
inline double lesser(double a, double b) {
  if (std::isunordered(a, b)) return a + b;
  return a == b && std::signbit(b) ? b : std::min(a, b);
}
inline double greater(double a, double b) {
  if (std::isunordered(a, b)) return a + b;
  return a == b && std::signbit(a) ? b : std::max(a, b);
}
inline int64_t lesser(int64_t a, int64_t b) { return std::min(a, b); }
inline int64_t greater(int64_t a, int64_t b) { return std::max(a, b); }

}  // namespace tilery::cpu
