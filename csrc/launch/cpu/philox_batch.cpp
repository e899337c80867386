#include "launch/cpu/philox_batch.h"

#include <algorithm>
#include <cstring>

#include "launch/cpu/isa.h"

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

// `spread` puts each of the next counter halves in both halves of a block.
struct Avx2 {
  using Vector = uint64_t __attribute__((vector_size(32)));
  [[TARGET_AVX2]] static void spread(Vector& blocks, const int64_t* halves) {
    const __m128i pair = _mm_loadu_si128(reinterpret_cast<const __m128i*>(halves));
    blocks =
        Vector(_mm256_permute_pd(_mm256_castsi256_pd(_mm256_broadcastsi128_si256(pair)), 0b1100));
  }
  [[TARGET_AVX2]] static void round(Vector& blocks, const Vector& multipliers, const Vector& key) {
    const __m256i products = _mm256_mul_epu32(__m256i(blocks), __m256i(multipliers));
    blocks = Vector(_mm256_shuffle_epi32(products, kReversed)) ^ (blocks >> 32 ^ key);
  }
};

struct Avx512 {
  using Vector = uint64_t __attribute__((vector_size(64)));
  [[TARGET_AVX512]] static void spread(Vector& blocks, const int64_t* halves) {
    const __m512i four = _mm512_castsi256_si512(_mm256_loadu_epi64(halves));
    blocks = Vector(_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 0, 1, 1, 2, 2, 3, 3), four));
  }
  [[TARGET_AVX512]] static void round(Vector& blocks, const Vector& multipliers,
                                      const Vector& key) {
    const __m512i products = _mm512_mul_epu32(__m512i(blocks), __m512i(multipliers));
    blocks = Vector(_mm512_shuffle_epi32(products, _MM_PERM_ENUM(kReversed))) ^ blocks >> 32 ^ key;
  }
};

// `count` is at least a batch. A batch's independent vectors hide the multiplier's latency.
template <class Simd>
void in_batches(const PhiloxKey& key, Varying varying, const int64_t* halves, uint64_t fixed,
                int count, Block* blocks) {
  using Vector = typename Simd::Vector;
  constexpr int kBlocksEach = sizeof(Vector) / sizeof(Block), kVectors = kPhiloxBatch / kBlocksEach;
  Vector odd;
  for (size_t lane = 0; lane < sizeof(Vector) / 8; ++lane) odd[lane] = -(lane % 2);
  const Vector varies = varying == Varying::kHigh ? odd : ~odd, fixed_halves = ~varies & fixed;
  const auto alternate = [&](Vector& vector, uint64_t first, uint64_t second) {
    vector = (odd & second) | (~odd & first);
  };
  Vector multipliers, keys[kPhiloxRounds];
  alternate(multipliers, kPhiloxMultiplier0, kPhiloxMultiplier1);
  for (int i = 0; i < kPhiloxRounds; ++i) alternate(keys[i], key.round[i][0], key.round[i][1]);

  for (int done = 0; done < count; done += kPhiloxBatch) {
    const int first = std::min(done, count - kPhiloxBatch);  // The last batch overlaps.
    Vector vectors[kVectors];
    UNROLL
    for (int i = 0; i < kVectors; ++i) {
      Simd::spread(vectors[i], halves + first + i * kBlocksEach);
      vectors[i] = (vectors[i] & varies) | fixed_halves;
    }
    UNROLL
    for (const Vector& round_key : keys) {
      UNROLL
      for (Vector& vector : vectors) Simd::round(vector, multipliers, round_key);
    }
    UNROLL
    for (int i = 0; i < kVectors; ++i)
      memcpy(blocks + first + i * kBlocksEach, &vectors[i], sizeof(Vector));
  }
}
#endif

}  // namespace

void philox_batch(const PhiloxKey& key, Varying varying, const int64_t* halves, uint64_t fixed,
                  int count, void* memory) {
  Block* blocks = static_cast<Block*>(memory);
#ifdef __x86_64__
  if (count >= kPhiloxBatch && isa() == Isa::kAvx512) {
    return run_avx512([&] { in_batches<Avx512>(key, varying, halves, fixed, count, blocks); });
  }
  if (count >= kPhiloxBatch && isa() == Isa::kAvx2) {
    return run_avx2([&] { in_batches<Avx2>(key, varying, halves, fixed, count, blocks); });
  }
#endif
  for (int i = 0; i < count; ++i) {
    const Block block = philox(
        key, varying == Varying::kLow ? Block::of(halves[i], fixed) : Block::of(fixed, halves[i]));
    memcpy(blocks + i, &block, sizeof(block));
  }
}

}  // namespace paddle_rng::cpu
