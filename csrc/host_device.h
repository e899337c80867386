// Annotations for code that both the host compiler and nvcc build.
#pragma once

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
#define HOST_DEVICE_OUTLINED __host__ __device__ __noinline__
#elif defined(__clang__)
// Its `flatten` goes only one call deep, which would leave samplers in the baseline instruction
// set.
#define HOST_DEVICE inline __attribute__((always_inline))
#define HOST_DEVICE_OUTLINED inline
#else
#define HOST_DEVICE inline
#define HOST_DEVICE_OUTLINED inline
#endif

#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#define DEVICE_UNROLL UNROLL
#elif defined(__CUDACC__)
#define UNROLL
#define DEVICE_UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#define DEVICE_UNROLL
#endif
