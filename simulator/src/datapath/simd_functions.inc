// Part of kernels_simd.cpp: the table-driven functions, step for step as in arch's reference.

HWY_INLINE Reals look_up(const uint32_t* table, Bits index) {
  return reals(hn::GatherIndex(kBits, table, ints(index)));
}

HWY_INLINE Bits nearest_entry(Bits m, int index_bits) {
  const int dropped = binary32::kFractionBits - index_bits;
  return hn::ShiftRightSame(hn::Sub(m, splat(binary32::kOne - (1U << (dropped - 1)))), dropped);
}

/// The magnitude, with an exponent field that goes below 1 for a subnormal. That is a count of
/// 2^-149, which a conversion normalises without the host's slow path for subnormals.
HWY_INLINE Bits normalised(Bits x) {
  const Ints size = ints(hn::And(x, splat(binary32::kMagnitude)));
  const auto is_small = hn::Lt(size, ints(splat(binary32::kMinNormal)));
  if (HWY_LIKELY(hn::AllFalse(kInts, is_small))) return bits(size);
  const Bits small =
      hn::Sub(bits(hn::ConvertTo(kReals, size)), splat(149U << binary32::kFractionBits));
  return choose(is_small, small, bits(size));
}

/// From 1 to 2. This and `exponent` take what `normalised` gives.
HWY_INLINE Bits significand(Bits x) {
  return hn::Or(hn::And(x, splat(binary32::kFraction)), splat(binary32::kOne));
}

HWY_INLINE Ints exponent(Bits x) {
  const Bits unbiased = hn::Sub(x, splat(binary32::kOne));
  return hn::ShiftRight<binary32::kFractionBits>(ints(unbiased));
}

HWY_INLINE Reals shortfall(Bits m, Reals y) {
  return hn::NegMulAdd(reals(m), y, reals(binary32::kOne));
}

/// For a normal product.
HWY_INLINE Bits scale_normal(Reals y, Ints power) {
  return hn::Add(bits(y), bits(hn::ShiftLeft<binary32::kFractionBits>(power)));
}

/// Hosts underflow slowly, so a product that is plainly 0, as under a mask, is not multiplied.
HWY_INLINE Bits scale(Reals y, Ints power) {
  const Bits scaled = scale_normal(y, power);
  const auto is_small = hn::Lt(ints(scaled), ints(splat(binary32::kMinNormal)));
  if (HWY_LIKELY(hn::AllFalse(kInts, is_small))) return scaled;
  const Ints half_the_least = hn::Set(kInts, -23 * static_cast<int32_t>(binary32::kMinNormal));
  const auto is_subnormal = hn::And(is_small, hn::Gt(ints(scaled), half_the_least));
  if (hn::AllFalse(kInts, is_subnormal)) return choose(is_small, splat(0), scaled);
  const Reals raised = reals(scale_normal(y, hn::Add(power, hn::Set(kInts, 64))));
  return choose(is_small, bits(hn::Mul(raised, hn::Set(kReals, 0x1p-64F))), scaled);
}

/// y * (1 + t * series(t))
HWY_INLINE Reals refine(Reals y, Reals t, const std::array<uint32_t, 2>& series) {
  return hn::MulAdd(y, hn::Mul(t, hn::MulAdd(t, reals(series[1]), reals(series[0]))), y);
}

/// Completes a function that is NaN below zero.
HWY_INLINE Bits of_positive(Bits x, Bits ordinary, Bits at_zero, uint32_t at_infinity) {
  const Bits result = choose(hn::Eq(x, splat(binary32::kInfinity)), splat(at_infinity), ordinary);
  const Bits otherwise = choose(is_zero(x), at_zero, splat(binary32::kNan));
  return choose(hn::Gt(reals(x), hn::Zero(kReals)), result, otherwise);
}

HWY_INLINE Bits table_exp2(Bits x) {
  const Reals rounder = reals(binary32::kExp2Rounder);
  const Reals a =
      hn::Min(hn::Max(reals(x), reals(binary32::kExp2Least)), reals(binary32::kExp2Greatest));
  const Reals rounded = hn::Add(a, rounder);
  const Bits steps = hn::Sub(bits(rounded), bits(rounder));
  const Reals y =
      look_up(binary32::kExp2Table.data(), hn::And(steps, splat(binary32::kExp2Table.size() - 1)));
  const Reals refined = refine(y, hn::Sub(a, hn::Sub(rounded, rounder)), binary32::kExp2Series);
  const Ints power = hn::ShiftRight<binary32::kExp2IndexBits>(ints(steps));
  return unless_nan(reals(x), scale(refined, power));
}

HWY_INLINE Bits table_log2(Bits x) {
  const auto& series = binary32::kLog2Series;
  const Bits size = normalised(x);
  const Bits m = significand(size);
  const Bits j = nearest_entry(m, binary32::kRecipIndexBits);
  const Reals e = shortfall(m, look_up(binary32::kRecipTable.data(), j));
  const Reals slope =
      hn::MulAdd(e, hn::MulAdd(e, reals(series[2]), reals(series[1])), reals(series[0]));
  const Bits carry = choose(hn::Lt(ints(j), ints(splat(binary32::kLog2Split))), splat(0), splat(1));
  const Reals whole = hn::ConvertTo(kReals, hn::Add(exponent(size), ints(carry)));
  const Reals sum = hn::Add(hn::MulAdd(e, slope, look_up(binary32::kLog2Table.data(), j)), whole);
  return of_positive(x, bits(sum), splat(binary32::kSign | binary32::kInfinity),
                     binary32::kInfinity);
}

HWY_INLINE Bits table_recip(Bits x) {
  const Bits size = normalised(x);
  const Bits m = significand(size);
  const Reals y =
      look_up(binary32::kRecipTable.data(), nearest_entry(m, binary32::kRecipIndexBits));
  const Reals e = shortfall(m, y);
  const Ints power = hn::Neg(exponent(size));
  if (HWY_LIKELY(hn::AllTrue(kInts, hn::Lt(hn::Abs(power), hn::Set(kInts, 126))))) {
    return hn::Or(sign_of(x), scale_normal(hn::MulAdd(y, hn::MulAdd(e, e, e), y), power));
  }
  const Reals seed = reals(scale(y, hn::Min(power, hn::Zero(kInts))));
  const Bits finite =
      scale_normal(hn::MulAdd(seed, hn::MulAdd(e, e, e), seed), hn::Max(power, hn::Zero(kInts)));
  const Ints magnitude = ints(hn::And(x, splat(binary32::kMagnitude)));
  const Bits infinity = splat(binary32::kInfinity);
  const Bits result = choose(hn::Gt(magnitude, ints(splat(binary32::kRecipPole))),
                             choose(hn::Eq(magnitude, ints(infinity)), splat(0), finite), infinity);
  return unless_nan(reals(x), hn::Or(sign_of(x), result));
}

HWY_INLINE Bits table_rsqrt(Bits x) {
  const Bits size = normalised(x);
  const Ints power = exponent(size);
  const Bits odd = hn::ShiftLeft<binary32::kFractionBits>(hn::And(bits(power), splat(1)));
  const Bits m = hn::Add(significand(size), odd);
  const Reals y =
      look_up(binary32::kRsqrtTable.data(), nearest_entry(m, binary32::kRsqrtIndexBits));
  const Reals refined = refine(y, shortfall(m, hn::Mul(y, y)), binary32::kRsqrtSeries);
  return of_positive(x, scale_normal(refined, hn::Neg(hn::ShiftRight<1>(power))),
                     hn::Or(sign_of(x), splat(binary32::kInfinity)), 0);
}
