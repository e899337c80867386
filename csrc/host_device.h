// Annotations for code that both the host compiler and nvcc build.
#pragma once

// For all that cpu::vectorized reaches. clang's `flatten` goes only one call deep, which would
// leave the rest in the baseline instruction set.
#ifdef __clang__
#define INLINED inline __attribute__((always_inline))
#else
#define INLINED inline
#endif

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
#define HOST_DEVICE_OUTLINED __host__ __device__ __noinline__
#else
#define HOST_DEVICE INLINED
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
