// A known-answer check, for a compiler or a C library that would give other portable bits.
#pragma once

#include <cstdint>

#include "core/exported.h"

namespace paddle_rng::portable {

// A hash of a few draws and of some arithmetic that is easy to get wrong. It takes microseconds.
EXPORTED uint64_t fingerprint();

}  // namespace paddle_rng::portable
