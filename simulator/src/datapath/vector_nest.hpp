// A vector instruction's loops, rearranged into as few and as long as its results allow.
#pragma once

#include <array>
#include <cstdint>

#include "tilery/arch/isa.hpp"

namespace tilery::simulator {

/// A position in each input and then in the output, in elements.
struct Offsets : std::array<int64_t, arch::kVectorInputs + 1> {
  static constexpr int kOut = arch::kVectorInputs;

  [[nodiscard]] Offsets plus(const Offsets& strides, int64_t count = 1) const {
    Offsets sum = *this;
    for (size_t i = 0; i < size(); ++i) sum[i] += strides[i] * count;
    return sum;
  }
};

struct Dimension {
  int64_t size = 1;
  Offsets strides{};
};

/// Dimensions from the innermost. Those past the last have size 1.
class Dimensions {
 public:
  /// Adds one on the outside, unless it has size 1 or merely continues the one before.
  void append(const Dimension& outer);
  Dimension take_innermost();

  /// Calls `visit` with the offsets of each point, in order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    std::array<int64_t, arch::kDims> index{};
    Offsets at{};
    for (;;) {
      visit(at);
      int d = 0;
      for (; d < count_ && ++index[d] == dimensions_[d].size; ++d) {
        at = at.plus(dimensions_[d].strides, 1 - index[d]);
        index[d] = 0;
      }
      if (d == count_) return;
      at = at.plus(dimensions_[d].strides);
    }
  }

 private:
  std::array<Dimension, arch::kDims> dimensions_;
  int count_ = 0;
};

struct VectorNest {
  explicit VectorNest(const arch::Vector& op);

  bool across;  ///< `columns` is the instruction's dimension 0, and is reduced
  Dimension columns;
  Dimension rows;
  Dimensions outer;
  Dimensions reduced;
};

}  // namespace tilery::simulator
