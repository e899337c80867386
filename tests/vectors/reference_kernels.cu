// Plain calls into cuRAND, Thrust and libstdc++, arranged as docs/paddle_gpu.md says. They share no
// code with the library. reference_kernels.py compiles and loads this file.
#include <curand_kernel.h>
#include <thrust/random.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>

namespace {

constexpr int64_t kBlockSize = 256;

int64_t blocks_for(int64_t threads) { return (threads + kBlockSize - 1) / kBlockSize; }

__device__ int64_t thread_number() { return blockIdx.x * kBlockSize + threadIdx.x; }

int finish() {
  const cudaError_t launch = cudaGetLastError();
  return launch != cudaSuccess ? launch : cudaDeviceSynchronize();
}

__device__ void draw_normals(curandStatePhilox4_32_10_t* state, float (&z)[4]) {
  const float4 drawn = curand_normal4(state);
  z[0] = drawn.x, z[1] = drawn.y, z[2] = drawn.z, z[3] = drawn.w;
}

__device__ void draw_normals(curandStatePhilox4_32_10_t* state, double (&z)[2]) {
  const double2 drawn = curand_normal2_double(state);
  z[0] = drawn.x, z[1] = drawn.y;
}

template <class T>
__global__ void philox_gaussian(T* out, int64_t n, T mean, T std, uint64_t seed, uint64_t offset) {
  constexpr int kLanes = 16 / sizeof(T);
  const int64_t threads = gridDim.x * kBlockSize;
  curandStatePhilox4_32_10_t state;
  curand_init(seed, thread_number(), offset, &state);
  for (int64_t first = thread_number(); first < n; first += kLanes * threads) {
    T z[kLanes];
    draw_normals(&state, z);
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t i = first + lane * threads;
      if (i < n) out[i] = z[lane] * std + mean;
    }
  }
}

template <class T>
__global__ void minstd_gaussian(T* out, int64_t n, T mean, T std, uint32_t seed) {
  const int64_t i = thread_number();
  if (i >= n) return;
  thrust::minstd_rand engine(seed);
  engine.discard(i);
  out[i] = thrust::normal_distribution<T>(mean, std)(engine);
}

// Paddle cuts the seed and the offset to 32 bits here.
__global__ void philox_poisson(double* rates, int64_t n, uint32_t seed, uint32_t offset) {
  const int64_t i = thread_number();
  if (i >= n) return;
  curandStatePhilox4_32_10_t state;
  curand_init(seed, i, offset, &state);
  rates[i] = curand_poisson(&state, rates[i]);
}

}  // namespace

// Each function overwrites n values and returns a CUDA error code. Every scalar is a double or a
// 64-bit integer, which keeps the loader simple. "seeded" means that the seed is a per-op seed.
extern "C" {

int gaussian(void* out, int64_t n, int64_t is_double, double mean, double std, uint64_t seed,
             uint64_t offset, int64_t card_threads) {
  const int64_t blocks = blocks_for(std::min(n, card_threads));
  if (is_double) {
    philox_gaussian<double>
        <<<blocks, kBlockSize>>>(static_cast<double*>(out), n, mean, std, seed, offset);
  } else {
    philox_gaussian<float>
        <<<blocks, kBlockSize>>>(static_cast<float*>(out), n, mean, std, seed, offset);
  }
  return finish();
}

int seeded_gaussian(void* out, int64_t n, int64_t is_double, double mean, double std,
                    int64_t seed) {
  const int64_t blocks = blocks_for(n);
  if (is_double) {
    minstd_gaussian<double><<<blocks, kBlockSize>>>(static_cast<double*>(out), n, mean, std, seed);
  } else {
    minstd_gaussian<float><<<blocks, kBlockSize>>>(static_cast<float*>(out), n, mean, std, seed);
  }
  return finish();
}

int poisson(double* rates, int64_t n, uint64_t seed, uint64_t offset) {
  philox_poisson<<<blocks_for(n), kBlockSize>>>(rates, n, seed, offset);
  return finish();
}

// The last two write to host memory.
int seeded_randint(int64_t* out, int64_t n, int64_t low, int64_t high, int64_t seed) {
  std::mt19937_64 engine(seed);
  std::uniform_int_distribution<int64_t> distribution(low, high - 1);
  std::generate_n(out, n, [&] { return distribution(engine); });
  return cudaSuccess;
}

int seeded_randperm(int64_t* out, int64_t n, int64_t seed) {
  std::iota(out, out + n, int64_t{0});
  std::shuffle(out, out + n, std::mt19937_64(seed));
  return cudaSuccess;
}

}  // extern "C"
