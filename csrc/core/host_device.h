// Annotations for code that both the host compiler and nvcc build.
#pragma once

// Marks each function that a cpu::vectorized body calls. clang's `flatten` goes only one call deep,
// which would leave the rest in the baseline instruction set.
#ifdef __clang__
#define INLINED inline __attribute__((always_inline))
#else
#define INLINED inline
#endif

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
// Before a HOST_DEVICE template whose argument may be code for the host alone.
#define CALLS_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define HOST_DEVICE INLINED
#define CALLS_EITHER_SIDE
#endif

#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
#define DEVICE_UNROLL UNROLL
#define NO_UNROLL _Pragma("unroll 1")
#elif defined(__CUDACC__)
#define UNROLL
#define DEVICE_UNROLL
#define NO_UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#define DEVICE_UNROLL
#define NO_UNROLL
#endif
