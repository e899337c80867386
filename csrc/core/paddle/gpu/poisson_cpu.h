#pragma once

#include "core/launch/arrays.h"
#include "core/paddle/gpu/bits.h"
#include "core/paddle/gpu/libraries.h"

namespace paddle_rng::paddle::gpu_stream {

// It refuses the rates of cuRAND's rejection method.
void poisson_on_cpu(Curand, const Arrays& arrays, const ThreadWords& words);
void poisson_on_cpu(Rocrand, const Arrays& arrays, const ThreadWords& words);

}  // namespace paddle_rng::paddle::gpu_stream
