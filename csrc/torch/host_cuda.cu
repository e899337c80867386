#include <c10/core/Allocator.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "core/host.cuh"

namespace paddle_rng::host {

int device() { return c10::cuda::current_device(); }

cudaStream_t stream() { return c10::cuda::getCurrentCUDAStream(); }

void check(cudaError_t error) { C10_CUDA_CHECK(error); }

std::shared_ptr<void> allocate(size_t bytes) {
  const auto memory =
      std::make_shared<c10::DataPtr>(c10::GetAllocator(c10::kCUDA)->allocate(bytes));
  return {memory, memory->get()};
}

}  // namespace paddle_rng::host
