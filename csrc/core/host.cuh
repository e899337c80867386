// What the CUDA launchers need from the program around them. csrc/torch/host_cuda.cu supplies it.
#pragma once

#include <cuda_runtime.h>

#include <memory>

namespace paddle_rng::host {

int device();
cudaStream_t stream();

// Throws unless it is cudaSuccess.
void check(cudaError_t error);

// Device memory that work already on stream() may go on using after it is released.
std::shared_ptr<void> allocate(size_t bytes);

}  // namespace paddle_rng::host
