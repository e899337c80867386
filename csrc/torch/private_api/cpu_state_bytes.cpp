#include "torch/private_api/cpu_state_bytes.h"

namespace paddle_rng::ops {
namespace {

// The layout is CPUGeneratorImplState, in ATen's CPUGeneratorImpl.cpp. It gives 64 bits to the
// engine's index and to each of its 624 words, which have 32. Two doubles are no longer used.
constexpr size_t kCpuStateBytes = 5056, kIndexAt = 16, kWordsEnd = 5016;
constexpr size_t kUnusedDoublesAt[] = {5016, 5032};

template <class Copy>
void for_each_gap(const at::Tensor& state, Copy copy) {
  if (state.nbytes() != kCpuStateBytes) return;  // The format of torch before 1.2.
  auto* bytes = static_cast<uint8_t*>(state.mutable_data_ptr());
  size_t done = 0;
  for (size_t at = kIndexAt; at < kWordsEnd; at += 8, done += 4) copy(bytes + at + 4, done, 4);
  for (const size_t at : kUnusedDoublesAt) copy(bytes + at, std::exchange(done, done + 8), 8);
}

}  // namespace

SpareBytes read_spare_bytes(const at::Tensor& state) {
  SpareBytes bytes = {};
  for_each_gap(state, [&](uint8_t* gap, size_t at, size_t n) { std::memcpy(&bytes[at], gap, n); });
  return bytes;
}

void write_spare_bytes(const at::Tensor& state, const SpareBytes& bytes) {
  for_each_gap(state, [&](uint8_t* gap, size_t at, size_t n) { std::memcpy(gap, &bytes[at], n); });
}

}  // namespace paddle_rng::ops
