// Part of kernels_simd.cpp: moving elements in and out of lanes.

/// Rounds to bf16, and leaves it in the upper half.
HWY_INLINE Bits round_bf16(Bits x) {
  const Bits odd = hn::And(hn::ShiftRight<16>(x), splat(1));
  const Bits rounded = hn::Add(x, hn::Add(odd, splat(0x7fff)));
  return unless_nan(reals(x), hn::And(rounded, splat(0xffff0000)));
}

// These ignore the flushing modes, so an fp16 subnormal reaches the arrays.
HWY_INLINE auto to_fp16(Bits x) {
  return hn::DemoteTo(Narrow<hwy::float16_t>(), reals(canonical(reals(x))));
}
HWY_INLINE Bits round_fp16(Bits x) { return bits(hn::PromoteTo(kReals, to_fp16(x))); }

/// The code of the nearest fp8, in the low byte.
template <arch::ElementType kType>
HWY_INLINE Bits to_fp8(Bits x) {
  constexpr arch::SmallFloat kFormat = arch::small_float(kType);
  constexpr int kDropped = binary32::kFractionBits - kFormat.fraction_bits;
  constexpr uint32_t kLeast = (kFormat.least_exponent() + binary32::kBias)
                              << binary32::kFractionBits;
  // Beside this, a subnormal is rounded to its last place by the addition.
  constexpr uint32_t kAnchor = kLeast + (kDropped << binary32::kFractionBits);
  const Bits magnitude = hn::And(x, splat(binary32::kMagnitude));
  const Bits odd = hn::And(hn::ShiftRight<kDropped>(x), splat(1));
  const Bits rounding = splat((1U << (kDropped - 1)) - 1 - kLeast + binary32::kMinNormal);
  const Bits normal = hn::ShiftRight<kDropped>(hn::Add(magnitude, hn::Add(odd, rounding)));
  const Bits subnormal = hn::Sub(bits(hn::Add(reals(magnitude), reals(kAnchor))), splat(kAnchor));
  const Bits code = choose(hn::Lt(ints(magnitude), ints(splat(kLeast))), subnormal,
                           hn::Min(normal, splat(kFormat.overflow)));
  return choose(hn::Eq(reals(x), reals(x)), hn::Or(code, hn::ShiftRight<24>(sign_of(x))),
                splat(kFormat.nan));
}

/// Either is an fp16 once its fraction is moved up, but for E4M3's bias and NaN.
template <arch::ElementType kType>
HWY_INLINE Bits from_fp8(Bits code) {
  const auto widened = [](Bits half) HWY_ATTR {
    const auto halves = hn::DemoteTo(Narrow<uint16_t>(), ints(half));
    return hn::PromoteTo(kReals, hn::BitCast(Narrow<hwy::float16_t>(), halves));
  };
  if constexpr (kType == arch::Type::fp8_e5m2) return canonical(widened(hn::ShiftLeft<8>(code)));
  const Bits magnitude = hn::And(code, splat(0x7f));
  const Reals value = hn::Mul(widened(hn::ShiftLeft<7>(magnitude)), hn::Set(kReals, 256));
  return choose(hn::Eq(magnitude, splat(0x7f)), splat(binary32::kNan),
                hn::Or(bits(value), sign_of(hn::ShiftLeft<24>(code))));
}

template <arch::ElementType kType>
HWY_INLINE Bits round_fp8(Bits x) {
  return from_fp8<kType>(to_fp8<kType>(x));
}

HWY_INLINE Bits from_fp4(Bits x) {
  constexpr uint32_t kHalf = 0x3f000000;
  const Bits code = hn::And(x, splat(7));
  const Bits normal = hn::Add(hn::ShiftLeft<22>(code), splat(kHalf));
  const Bits magnitude =
      choose(hn::Lt(ints(code), ints(splat(2))), hn::Mul(code, splat(kHalf)), normal);
  return hn::Or(magnitude, sign_of(hn::ShiftLeft<28>(x)));
}

/// Counts the midpoints that it passes. A tie passes those above an odd code.
HWY_INLINE Bits to_fp4(Bits x) {
  constexpr std::array kMidpoints = {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.0F};
  const Ints magnitude = ints(hn::And(x, splat(binary32::kMagnitude)));
  Bits code = hn::ShiftRight<28>(sign_of(x));
  for (uint32_t below = 0; below < kMidpoints.size(); ++below) {
    const Bits most = splat(std::bit_cast<uint32_t>(kMidpoints[below]) - below % 2);
    code = hn::Add(code, choose(hn::Gt(magnitude, ints(most)), splat(1), splat(0)));
  }
  return choose(hn::Eq(reals(x), reals(x)), code, splat(arch::small_float(arch::Type::fp4).nan));
}

template <class Element>
HWY_INLINE auto load_as(const std::byte* from) {
  return hn::LoadU(Narrow<Element>(), reinterpret_cast<const Element*>(from));
}

template <arch::ElementType kType>
HWY_INLINE Bits read_elements(const std::byte* from) {
  if constexpr (kType == arch::Type::bf16) {
    return hn::ShiftLeft<16>(hn::PromoteTo(kBits, load_as<uint16_t>(from)));
  } else if constexpr (kType == arch::Type::fp16) {
    const auto halves = hn::BitCast(Narrow<hwy::float16_t>(), load_as<uint16_t>(from));
    return canonical(hn::PromoteTo(kReals, halves));
  } else if constexpr (arch::is_fp8(kType)) {
    return from_fp8<kType>(hn::PromoteTo(kBits, load_as<uint8_t>(from)));
  } else if constexpr (kType == arch::Type::int16) {
    return bits(hn::PromoteTo(kInts, load_as<int16_t>(from)));
  } else if constexpr (kType == arch::Type::int8) {
    return bits(hn::PromoteTo(kInts, load_as<int8_t>(from)));
  } else if constexpr (kType == arch::Type::uint8) {
    return hn::PromoteTo(kBits, load_as<uint8_t>(from));
  } else {
    return load_as<uint32_t>(from);
  }
}

template <arch::ElementType kType>
void widen_as(Rectangle from, uint32_t* to) {
  constexpr int64_t kBytes = arch::element_bytes(kType);
  if (from.columns == kTileVectors * kWidth) {  // a product's panel, whose rows need no loop
    for (int64_t row = 0; row < from.rows; ++row, from.first += from.row_bytes) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kTileVectors * kWidth; i += kWidth, to += kWidth) {
        hn::StoreU(read_elements<kType>(from.first + i * kBytes), kBits, to);
      }
    }
    return;
  }
  for (int64_t row = 0; row < from.rows; ++row, to += from.columns) {
    const std::byte* first = from.first + row * from.row_bytes;
    for (int64_t i = 0; i < from.columns; i += kWidth) {
      hn::StoreU(read_elements<kType>(first + i * kBytes), kBits, to + i);
    }
  }
}

void widen(int64_t type, const Rectangle& from, uint32_t* to) {
  switch (type) {
    case arch::Type::bf16: return widen_as<arch::Type::bf16>(from, to);
    case arch::Type::fp16: return widen_as<arch::Type::fp16>(from, to);
    case arch::Type::fp8: return widen_as<arch::Type::fp8>(from, to);
    case arch::Type::fp8_e5m2: return widen_as<arch::Type::fp8_e5m2>(from, to);
    case arch::Type::int16: return widen_as<arch::Type::int16>(from, to);
    case arch::Type::int8: return widen_as<arch::Type::int8>(from, to);
    case arch::Type::uint8: return widen_as<arch::Type::uint8>(from, to);
    default: return widen_as<arch::Type::int32>(from, to);
  }
}

/// Demotion saturates, so the high bits are cleared first.
template <class Element>
HWY_INLINE auto low_bits(Bits x) {
  return hn::DemoteTo(Narrow<Element>(), ints(hn::And(x, splat(static_cast<Element>(-1)))));
}

template <class Element, class Convert>
HWY_INLINE void narrow_by(const uint32_t* from, int64_t count, std::byte* to, Convert convert) {
  for (int64_t i = 0; i < count; i += kWidth) {
    const auto elements = hn::BitCast(Narrow<Element>(), convert(hn::LoadU(kBits, from + i)));
    hn::StoreU(elements, Narrow<Element>(), reinterpret_cast<Element*>(to) + i);
  }
}

HWY_INLINE auto to_bf16(Bits x) { return low_bits<uint16_t>(hn::ShiftRight<16>(round_bf16(x))); }

template <arch::ElementType kType>
void narrow_to_fp8(const uint32_t* from, int64_t count, std::byte* to) {
  narrow_by<uint8_t>(from, count, to,
                     [](Bits x) HWY_ATTR { return low_bits<uint8_t>(to_fp8<kType>(x)); });
}

void narrow(int64_t type, const uint32_t* from, int64_t count, std::byte* to) {
  switch (type) {
    case arch::Type::bf16:
      return narrow_by<uint16_t>(from, count, to, [](Bits x) HWY_ATTR { return to_bf16(x); });
    case arch::Type::fp16:
      return narrow_by<uint16_t>(from, count, to, [](Bits x) HWY_ATTR { return to_fp16(x); });
    case arch::Type::fp8: return narrow_to_fp8<arch::Type::fp8>(from, count, to);
    case arch::Type::fp8_e5m2: return narrow_to_fp8<arch::Type::fp8_e5m2>(from, count, to);
    case arch::Type::int16:
      return narrow_by<uint16_t>(from, count, to,
                                 [](Bits x) HWY_ATTR { return low_bits<uint16_t>(x); });
    default:
      return narrow_by<uint8_t>(from, count, to,
                                [](Bits x) HWY_ATTR { return low_bits<uint8_t>(x); });
  }
}

void ramp(std::span<const uint32_t> starts, int64_t columns, uint32_t step, uint32_t* to) {
  const Bits first = hn::Mul(hn::Iota(kBits, 0), splat(step));
  for (const uint32_t start : starts) {
    Bits values = hn::Add(first, splat(start));
    for (int64_t i = 0; i < columns; i += kWidth) {
      hn::StoreU(values, kBits, to + i);
      values = hn::Add(values, splat(step * kWidth));
    }
    to += columns;
  }
}
