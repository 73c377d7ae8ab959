// Compiles the SIMD kernels once for each x86 target, and finds those that this host can run.
// Highway's other targets either do not fuse multiply-add or flush subnormals by another rule, so
// hosts without AVX2 get the portable kernels.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "datapath/kernels_simd.cpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "datapath/kernels.hpp"
#include "tilery/arch/arithmetic.hpp"
#include "tilery/arch/arithmetic_tables.hpp"

// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace tilery::simulator::HWY_NAMESPACE {
namespace {

// clang-format off
#include "datapath/simd_values.inc"
#include "datapath/simd_elements.inc"
#include "datapath/simd_functions.inc"
#include "datapath/simd_lane_ops.inc"
#include "datapath/simd_multiply.inc"
// clang-format on

constexpr Kernels kKernels = {HWY_TARGET == HWY_AVX3 ? "AVX-512" : "AVX2",
                              kWidth,
                              kTileVectors,
                              widen,
                              narrow,
                              ramp,
                              lane_op,
                              multiply};

}  // namespace
}  // namespace tilery::simulator::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace tilery::simulator {

const std::vector<const Kernels*>& available_kernels() {
  static const std::vector<const Kernels*> kAvailable = [] {
    std::vector<const Kernels*> sets;
#if HWY_TARGETS & HWY_AVX3
    if ((hwy::SupportedTargets() & HWY_AVX3) != 0) sets.push_back(&N_AVX3::kKernels);
#endif
#if HWY_TARGETS & HWY_AVX2
    if ((hwy::SupportedTargets() & HWY_AVX2) != 0) sets.push_back(&N_AVX2::kKernels);
#endif
    sets.push_back(&portable_kernels());
    return sets;
  }();
  return kAvailable;
}

}  // namespace tilery::simulator
#endif
