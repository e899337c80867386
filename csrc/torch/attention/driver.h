// Kernels that were compiled at run time, on torch's current device and stream.
#pragma once

#include <string>

namespace paddle_rng::cuda {

// The kernel stays loaded for the rest of the process.
void* load_kernel(const std::string& cubin, const std::string& name, int shared_bytes);

void launch_loaded(void* kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
                   const void** arguments);

}  // namespace paddle_rng::cuda
