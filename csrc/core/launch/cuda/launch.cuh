// Block counts, launches and scratch memory, all on the host's current device and stream.
#pragma once

#include <algorithm>

#include "core/host.cuh"
#include "core/math/exact.h"

namespace paddle_rng::cuda {

inline constexpr int kThreads = 256;
inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

inline int attribute(cudaDeviceAttr which) {
  int value;
  host::check(cudaDeviceGetAttribute(&value, which, host::device()));
  return value;
}

inline int multiprocessors() { return attribute(cudaDevAttrMultiProcessorCount); }

// How many of `items` each thread takes. More of them spread a thread's set-up (claiming the
// ticket, the round keys), but only once the card is full.
inline int items_per_thread(int64_t items, int most) {
  constexpr int kBlocksToFill = 16;
  if (items < kThreads * kBlocksToFill) return 1;  // Spares a small draw the query.
  return std::clamp<int64_t>(items / (kThreads * kBlocksToFill * multiprocessors()), 1, most);
}

// At least one, so that an empty draw still moves its generator.
inline unsigned blocks_for(int64_t items, int per_block = kThreads) {
  return std::max<int64_t>(1, math::ceil_div<int64_t>(items, per_block));
}

// This thread's first item, when each block takes `per_thread` rounds of consecutive items.
__device__ inline int64_t first_item(int per_thread = 1) {
  return int64_t{blockIdx.x} * (per_thread * kThreads) + threadIdx.x;
}

// Pins an address in shared memory to a register. nvcc would otherwise recompute it in each branch.
template <class T>
__device__ T* in_a_register(T* shared) {
  uint32_t address = __cvta_generic_to_shared(shared);
  asm volatile("" : "+r"(address));
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, int threads, const Arguments&... arguments) {
  kernel<<<grid, threads, 0, host::stream()>>>(arguments...);
  host::check(cudaGetLastError());
}

// A cluster is `size` consecutive blocks that can read each other's shared memory. False if the
// card, the part of it that this stream may use, or the kernel's code has none.
template <class... Parameters, class... Arguments>
bool try_clusters(void (*kernel)(Parameters...), unsigned clusters, unsigned size, unsigned threads,
                  const Arguments&... arguments) {
  cudaFuncAttributes code;
  host::check(cudaFuncGetAttributes(&code, kernel));
  if (code.ptxVersion < 90) return false;
  cudaLaunchAttribute shape = {cudaLaunchAttributeClusterDimension};
  shape.val.clusterDim = {size, 1, 1};
  const cudaLaunchConfig_t config = {clusters * size, threads, 0, host::stream(), &shape, 1};
  cudaLaunchKernelEx(&config, kernel, arguments...);
  return cudaGetLastError() == cudaSuccess;
}

__device__ inline int blocks_in_cluster() {
#if __CUDA_ARCH__ >= 900
  return __clusterSizeInBlocks();
#else
  return 1;
#endif
}

// For a kernel with grid-wide barriers that works with any number of blocks up to `most_blocks`.
// They must all fit at once, and only the launch knows how much of the card this stream may use.
template <class... Parameters>
void launch_cooperative(void (*kernel)(Parameters...), int most_blocks, int threads,
                        std::type_identity_t<Parameters>... arguments) {
  void* addresses[] = {&arguments...};
  for (int blocks = most_blocks;; blocks /= 2) {
    const cudaError_t error =
        cudaLaunchCooperativeKernel(kernel, blocks, threads, addresses, 0, host::stream());
    if (error != cudaErrorCooperativeLaunchTooLarge || blocks == 1) {
      host::check(error);
      return;
    }
    cudaGetLastError();  // Clears it.
  }
}

template <class T>
void clear(T* memory, int64_t count) {
  host::check(cudaMemsetAsync(memory, 0, count * sizeof(T), host::stream()));
}

// Take all of a draw's scratch before its first launch: running out then moves no generator.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : memory_(host::allocate(count * sizeof(T))) {}
  T* get() const { return static_cast<T*>(memory_.get()); }

 private:
  std::shared_ptr<void> memory_;
};

}  // namespace paddle_rng::cuda
