// IEEE arithmetic for one scope, whatever torch.set_flush_denormal has set on this thread.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace paddle_rng::cpu {

class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;

#ifdef __x86_64__
  // <cfenv> would reload the x87 state too, which is a tenth of a small call.
  StandardFloatMode() : saved_(_mm_getcsr()) {
    if (differs()) _mm_setcsr(_MM_MASK_MASK);
  }
  ~StandardFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  bool differs() const { return (saved_ & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK; }

  unsigned saved_;
#else
  StandardFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace paddle_rng::cpu
