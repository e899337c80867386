// Whether this build has CUDA kernels. The core's sources are compiled once for builds with and
// without them, so the macro is defined only for the torch layer and the table of distributions.
#pragma once

namespace paddle_rng {

// Code under `if constexpr (kWithCuda)` is checked by every build, and linked only where true.
inline constexpr bool kWithCuda = PADDLE_RNG_WITH_CUDA;

}  // namespace paddle_rng
