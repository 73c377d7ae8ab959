#pragma once

#if defined(__SSE2__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tilery::simulator {

/// The lanes keep subnormals, and the arrays flush them.
enum class Subnormals { kept, flushed };

/// While it lives, this thread rounds to nearest and does not trap. Only x86 is ever set to flush:
/// the portable kernels do not rely on it. The thread is the user's, so its mode and flags are put
/// back afterwards.
class ChipFloatMode {
 public:
  ChipFloatMode(const ChipFloatMode&) = delete;
  ChipFloatMode& operator=(const ChipFloatMode&) = delete;

#if defined(__SSE2__)
  explicit ChipFloatMode(Subnormals subnormals) {
    _mm_setcsr(_MM_MASK_MASK |
               (subnormals == Subnormals::flushed ? _MM_FLUSH_ZERO_ON | kSubnormalsAreZero : 0));
  }
  ~ChipFloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kSubnormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
#else
  explicit ChipFloatMode(Subnormals /*subnormals*/) {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~ChipFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace tilery::simulator
