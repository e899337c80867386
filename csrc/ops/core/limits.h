// The dtypes and parameters that each distribution takes, whatever the stream.
#pragma once

#include "ops/core/request.h"

namespace paddle_rng::ops {

// The private operators call this too, since a stored program may hold anything.
void check_limits(const Request& request);

}  // namespace paddle_rng::ops
