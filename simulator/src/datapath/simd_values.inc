// Part of kernels_simd.cpp: vector types, and the helpers that its other parts share.

namespace hn = hwy::HWY_NAMESPACE;
namespace binary32 = arch::binary32;

constexpr hn::ScalableTag<uint32_t> kBits;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<float> kReals;
using Bits = hn::Vec<hn::ScalableTag<uint32_t>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Reals = hn::Vec<hn::ScalableTag<float>>;

constexpr int kWidth = static_cast<int>(hn::MaxLanes(kBits));
static_assert(kWidth <= kOverrun);
/// The width of a product's tile. AVX-512 has 32 vector registers, and AVX2 has 16.
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

/// As many lanes as `Bits` has, of a narrower type.
template <class Element>
using Narrow = hn::Rebind<Element, hn::ScalableTag<uint32_t>>;

HWY_INLINE Bits splat(uint32_t value) { return hn::Set(kBits, value); }

template <class Vector>
HWY_INLINE Bits bits(Vector x) {
  return hn::BitCast(kBits, x);
}
HWY_INLINE Ints ints(Bits x) { return hn::BitCast(kInts, x); }
HWY_INLINE Reals reals(Bits x) { return hn::BitCast(kReals, x); }
HWY_INLINE Reals reals(uint32_t value) { return reals(splat(value)); }

/// `IfThenElse` for a mask of any 32-bit type.
template <class Mask>
HWY_INLINE Bits choose(Mask mask, Bits yes, Bits no) {
  return hn::IfThenElse(hn::RebindMask(kBits, mask), yes, no);
}

/// `value`, or the canonical NaN where `x` is any NaN.
HWY_INLINE Bits unless_nan(Reals x, Bits value) {
  return choose(hn::Eq(x, x), value, splat(binary32::kNan));
}

/// The host's NaNs carry payloads and signs.
HWY_INLINE Bits canonical(Reals x) { return unless_nan(x, bits(x)); }

HWY_INLINE Bits sign_of(Bits x) { return hn::And(x, splat(binary32::kSign)); }
HWY_INLINE auto is_zero(Bits x) { return hn::Eq(reals(x), hn::Zero(kReals)); }
