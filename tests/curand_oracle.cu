// Plain calls into cuRAND, one subsequence an element. Each function overwrites device doubles.
#include <curand_kernel.h>

#include <cstdint>

enum Kind { kPoisson, kNormal, kNormalDouble };

__global__ void draw(Kind kind, double* values, uint64_t count, uint64_t seed, uint64_t offset) {
  const uint64_t i = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= count) return;
  curandStatePhilox4_32_10_t state;
  curand_init(seed, i, offset, &state);
  if (kind == kPoisson) values[i] = curand_poisson(&state, values[i]);
  if (kind == kNormal) values[i] = curand_normal4(&state).x;
  if (kind == kNormalDouble) values[i] = curand_normal2_double(&state).x;
}

template <Kind kind>
int run(double* values, uint64_t count, uint64_t seed, uint64_t offset) {
  draw<<<(count + 255) / 256, 256>>>(kind, values, count, seed, offset);
  return cudaDeviceSynchronize();
}

extern "C" {
int poisson(double* values, uint64_t count, uint64_t seed, uint64_t offset) {
  return run<kPoisson>(values, count, seed, offset);
}
int normal(double* values, uint64_t count, uint64_t seed, uint64_t offset) {
  return run<kNormal>(values, count, seed, offset);
}
int normal_double(double* values, uint64_t count, uint64_t seed, uint64_t offset) {
  return run<kNormalDouble>(values, count, seed, offset);
}
}
