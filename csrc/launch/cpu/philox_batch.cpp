#include "launch/cpu/philox_batch.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace paddle_rng::cpu {
namespace {

#ifdef __x86_64__
// Blocks stay whole inside a vector, so nothing is transposed. A round multiplies words 0 and 2,
// reverses the four halves of the products, and adds words 1 and 3 and the round key.
constexpr int kReversed = 0x1B;
constexpr int kPhiloxBatch = 16;

struct Avx2Round {
  using Vector = uint64_t __attribute__((vector_size(32)));
  [[TARGET_AVX2]] static void apply(Vector& blocks, const Vector& multipliers, const Vector& key) {
    const __m256i products = _mm256_mul_epu32(__m256i(blocks), __m256i(multipliers));
    blocks = Vector(_mm256_shuffle_epi32(products, kReversed)) ^ (blocks >> 32 ^ key);
  }
};

struct Avx512Round {
  using Vector = uint64_t __attribute__((vector_size(64)));
  [[TARGET_AVX512]] static void apply(Vector& blocks, const Vector& multipliers,
                                      const Vector& key) {
    const __m512i products = _mm512_mul_epu32(__m512i(blocks), __m512i(multipliers));
    blocks = Vector(_mm512_shuffle_epi32(products, _MM_PERM_ENUM(kReversed))) ^ blocks >> 32 ^ key;
  }
};

// Returns how many blocks it did. Independent vectors hide the multiplier's latency.
template <class Round>
int whole_batches(uint64_t key, char* blocks, int count) {
  using Vector = typename Round::Vector;
  constexpr int kVectors = kPhiloxBatch * sizeof(Block) / sizeof(Vector);
  Vector odd;
  for (size_t lane = 0; lane < sizeof(Vector) / 8; ++lane) odd[lane] = -(lane % 2);
  const auto alternate = [&](Vector& vector, uint32_t first, uint32_t second) {
    vector = (odd & uint64_t{second}) | (~odd & uint64_t{first});
  };
  Vector multipliers, keys[kPhiloxRounds];
  alternate(multipliers, kPhiloxMultiplier0, kPhiloxMultiplier1);
  for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
    alternate(keys[round], key + round * kPhiloxKeyStep0, (key >> 32) + round * kPhiloxKeyStep1);
  }

  int done = 0;
  for (; done + kPhiloxBatch <= count; done += kPhiloxBatch) {
    char* batch = blocks + done * sizeof(Block);
    Vector vectors[kVectors];
    UNROLL
    for (int i = 0; i < kVectors; ++i) memcpy(&vectors[i], batch + i * sizeof(Vector), sizeof(Vector));
    UNROLL
    for (const Vector& round_key : keys) {
      UNROLL
      for (Vector& vector : vectors) Round::apply(vector, multipliers, round_key);
    }
    UNROLL
    for (int i = 0; i < kVectors; ++i) memcpy(batch + i * sizeof(Vector), &vectors[i], sizeof(Vector));
  }
  return done;
}
#endif

int vector_part(uint64_t key, char* blocks, int count) {
#ifdef __x86_64__
  if (count >= kPhiloxBatch && isa() == Isa::kAvx512) {
    return run_avx512([=] { return whole_batches<Avx512Round>(key, blocks, count); });
  }
  if (count >= kPhiloxBatch && isa() == Isa::kAvx2) {
    return run_avx2([=] { return whole_batches<Avx2Round>(key, blocks, count); });
  }
#endif
  return 0;
}

}  // namespace

void philox_in_place(uint64_t key, int count, void* blocks) {
  char* bytes = static_cast<char*>(blocks);
  for (int i = vector_part(key, bytes, count); i < count; ++i) {
    Block block;
    memcpy(&block, bytes + i * sizeof(Block), sizeof(Block));
    block = philox(key, block);
    memcpy(bytes + i * sizeof(Block), &block, sizeof(Block));
  }
}

}  // namespace paddle_rng::cpu
