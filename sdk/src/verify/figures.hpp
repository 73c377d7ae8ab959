// The arithmetic and the spelling that the printed comparison and its JSON share.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tilery/comparison.hpp"

namespace tilery::verify {

/// Of some kernels together. A target's are missing if it faulted.
struct Cycles {
  explicit Cycles(std::span<const Comparison::Kernel> kernels);
  /// By how much `sim` exceeds `rtl`, as a share of `rtl`.
  [[nodiscard]] std::optional<double> difference() const;

  std::optional<int64_t> sim = 0;
  std::optional<int64_t> rtl = 0;
};

double rtl_cycles_per_second(const Comparison& comparison);
std::string_view engine_name(const arch::Site& site);

}  // namespace tilery::verify
