#pragma once

#include <cstdint>

namespace tilery::arch {

/// The receivers of a multicast: core `first`, and every `stride`th after it up to `last`.
struct CoreSet {
  /// Of a store or a `sync` whose fields are in range, with a stride above 0.
  static constexpr CoreSet of(const auto& op) {
    return {static_cast<int>(op.core), static_cast<int>(op.last_core),
            static_cast<int>(op.core_stride)};
  }

  [[nodiscard]] constexpr int size() const {
    return last > first ? (last - first) / stride + 1 : 1;
  }
  constexpr int operator[](int place) const { return first + place * stride; }

  int first = 0;
  int last = 0;
  int stride = 1;
};

}  // namespace tilery::arch
