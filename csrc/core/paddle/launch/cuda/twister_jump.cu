// A jump is the XOR of those 312-word windows of the next 19,937 words that a polynomial selects.
#include <bit>

#include "core/paddle/launch/cuda/twister.cuh"

namespace paddle_rng::cuda {
namespace {

#include "jump_table.inc"

constexpr int kBatches = Twister::kWords * 64 / kBatchWords;
constexpr int kTermsPerWarp = kBatchWords / kConsumerWarps;
constexpr int kTermsPerStep = 16;
// A lane sums this many neighbouring words. It is odd, so that lanes use different banks.
constexpr int kLaneWords = 11;
constexpr int kLanes = math::ceil_div(Twister::kWords, kLaneWords);

__device__ const uint16_t* polynomial(int stretch, int doublings) {
  constexpr int kPerDoubling = kMaxStretches / 2;
  for (; doublings > 0 && stretch < kPerDoubling; --doublings) stretch *= 2;
  return reinterpret_cast<const uint16_t*>(kJumpTable[stretch - 1 + doublings * kPerDoubling]);
}

// Windows overlap, so a word read once from shared memory serves up to kLaneWords sums. Terms go in
// pairs because a three-way XOR is one instruction.
__device__ void add_windows(const uint64_t* words, uint32_t terms, uint64_t (&sums)[kLaneWords]) {
  uint64_t held[kLaneWords + kTermsPerStep - 1];
  UNROLL
  for (int i = 0; i < kLaneWords + kTermsPerStep - 1; ++i) held[i] = words[i];
  UNROLL
  for (int term = 0; term < kTermsPerStep; term += 2) {
    const uint32_t pair = terms >> term & 3;
    if (pair == 3) {
      UNROLL
      for (int i = 0; i < kLaneWords; ++i) sums[i] ^= held[term + i] ^ held[term + i + 1];
    } else if (pair == 2) {
      UNROLL
      for (int i = 0; i < kLaneWords; ++i) sums[i] ^= held[term + i + 1];
    } else if (pair == 1) {
      UNROLL
      for (int i = 0; i < kLaneWords; ++i) sums[i] ^= held[term + i];
    }
  }
}

// A column of the grid shares one jump, batch by batch. `stretches` start as zeros.
__global__ void __launch_bounds__(kTwisterThreads)
    jump(const Twister* engine, int doublings, Stretch* stretches) {
  __shared__ Batch batches[2];
  __shared__ uint16_t terms[kBatches * kBatchWords / kTermsPerStep];
  Twister& start = stretches[blockIdx.x].start;
  if (threadIdx.x == 0) start.position = engine->position;
  if (blockIdx.x == 0) {
    if (threadIdx.x < Twister::kWords) start.word[threadIdx.x] = engine->word[threadIdx.x];
    return;
  }

  for (int i = threadIdx.x; i < sizeof(terms) / sizeof(*terms); i += kTwisterThreads) {
    terms[i] = polynomial(blockIdx.x, doublings)[i];
  }
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int first_word = min(lane, kLanes - 1) * kLaneWords;
  uint64_t sums[kLaneWords] = {};
  const int share = kBatches / gridDim.y, begin = blockIdx.y * share, end = begin + share;
  produce_first(batches, *engine);
  for (int batch = 0; batch < end; ++batch) {
    if (is_producer()) {
      if (batch + 1 < end) produce(batches, (batch + 1) % 2);
    } else if (batch >= begin) {
#pragma unroll 1
      for (int term = warp * kTermsPerWarp; term < (warp + 1) * kTermsPerWarp;
           term += kTermsPerStep) {
        add_windows(batches[batch % 2] + term + first_word,
                    terms[(batch * kBatchWords + term) / kTermsPerStep], sums);
      }
    }
    __syncthreads();
  }

  constexpr int kPitch = kLanes * kLaneWords;
  uint64_t* warp_sums = &batches[0][0];
  if (!is_producer() && lane < kLanes) {
    UNROLL
    for (int i = 0; i < kLaneWords; ++i) warp_sums[warp * kPitch + first_word + i] = sums[i];
  }
  __syncthreads();
  if (threadIdx.x < Twister::kWords) {
    uint64_t word = 0;
    for (int w = 0; w < kConsumerWarps; ++w) word ^= warp_sums[w * kPitch + threadIdx.x];
    atomicXor(reinterpret_cast<unsigned long long*>(start.word + threadIdx.x), word);
  }
}

}  // namespace

void jump_to_stretches(const Twister* engine, int doublings, int count, Stretch* stretches) {
  static_assert(std::has_single_bit<unsigned>(kBatches));
  const int sharers = std::bit_floor<unsigned>(std::clamp(multiprocessors() / count, 1, kBatches));
  clear(stretches, count);
  launch(jump, dim3(count, sharers), kTwisterThreads, engine, doublings, stretches);
}

}  // namespace paddle_rng::cuda
