#pragma once

#if defined(__SSE2__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tilery::simulator {

/// While it lives, this thread rounds to nearest and does not trap, and on x86 it flushes
/// subnormals as the chip does. The thread is the user's, so its mode and flags are put back
/// afterwards.
class ChipFloatMode {
 public:
  ChipFloatMode(const ChipFloatMode&) = delete;
  ChipFloatMode& operator=(const ChipFloatMode&) = delete;

#if defined(__SSE2__)
  ChipFloatMode() { _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kSubnormalsAreZero); }
  ~ChipFloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kSubnormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
#else
  ChipFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~ChipFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace tilery::simulator
