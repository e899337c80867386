#include "core/launch/cpu/philox_batch.h"

#include <cstring>

#include "core/launch/cpu/isa.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace paddle_rng::cpu {
namespace {

#ifdef __x86_64__
// `multiply` reads the low half of each lane. `store` writes {low, high} for each lane in turn.
struct Avx2 {
  using Vector = uint64_t __attribute__((vector_size(32)));
  [[TARGET_AVX2]] static void multiply(Vector& words, uint64_t by) {
    words = Vector(_mm256_mul_epu32(__m256i(words), _mm256_set1_epi64x(by)));
  }
  [[TARGET_AVX2]] static void store(const Vector& low, const Vector& high, Block* to) {
    const Vector first = __builtin_shufflevector(low, high, 0, 4, 1, 5);
    const Vector second = __builtin_shufflevector(low, high, 2, 6, 3, 7);
    memcpy(to, &first, sizeof(Vector));
    memcpy(to + 2, &second, sizeof(Vector));
  }
};

struct Avx512 {
  using Vector = uint64_t __attribute__((vector_size(64)));
  [[TARGET_AVX512]] static void multiply(Vector& words, uint64_t by) {
    words = Vector(_mm512_mul_epu32(__m512i(words), _mm512_set1_epi64(by)));
  }
  [[TARGET_AVX512]] static void store(const Vector& low, const Vector& high, Block* to) {
    const Vector first = __builtin_shufflevector(low, high, 0, 8, 1, 9, 2, 10, 3, 11);
    const Vector second = __builtin_shufflevector(low, high, 4, 12, 5, 13, 6, 14, 7, 15);
    memcpy(to, &first, sizeof(Vector));
    memcpy(to + 4, &second, sizeof(Vector));
  }
};

// A lane has one block, and a vector one of its four words. The lanes' high halves hold leftovers.
template <class Simd>
class VectorPhilox {
 public:
  INLINED VectorPhilox(const PhiloxKey& key, Varying varying, uint64_t fixed)
      : varying_(varying), fixed_(Vector{} + fixed) {
    for (int i = 0; i < kPhiloxRounds; ++i) {
      for (int j = 0; j < 2; ++j) keys_[i][j] = Vector{} + key.round[i][j];
    }
  }

  // Returns how many blocks it made. Fewer than a vector's worth are left.
  INLINED int fill(const int64_t* halves, int count, Block* blocks) const {
    int done = 0;
    for (; done + kChains * kLanes <= count; done += kChains * kLanes) {
      make<kChains>(halves + done, blocks + done);
    }
    for (; done + kLanes <= count; done += kLanes) make<1>(halves + done, blocks + done);
    return done;
  }

 private:
  using Vector = typename Simd::Vector;
  static constexpr int kLanes = sizeof(Vector) / sizeof(uint64_t);
  static constexpr int kChains = 4;  // Independent ones hide the multiplier's latency.

  template <int kCount>
  INLINED void make(const int64_t* halves, Block* blocks) const {
    Vector chains[kCount][4];
    UNROLL
    for (auto& word : chains) {
      Vector own;
      memcpy(&own, halves, sizeof(own));
      word[0] = varying_ == Varying::kLow ? own : fixed_, word[1] = word[0] >> 32;
      word[2] = varying_ == Varying::kLow ? fixed_ : own, word[3] = word[2] >> 32;
      halves += kLanes;
    }
    UNROLL
    for (const auto& key : keys_) {
      UNROLL
      for (auto& word : chains) {
        Vector first = word[0], second = word[2];
        Simd::multiply(first, kPhiloxMultiplier0);
        Simd::multiply(second, kPhiloxMultiplier1);
        word[0] = second >> 32 ^ (word[1] ^ key[0]), word[1] = second;
        word[2] = first >> 32 ^ (word[3] ^ key[1]), word[3] = first;
      }
    }
    UNROLL
    for (const auto& word : chains) {
      Simd::store((word[0] & UINT32_MAX) | word[1] << 32, (word[2] & UINT32_MAX) | word[3] << 32,
                  blocks);
      blocks += kLanes;
    }
  }

  Varying varying_;
  Vector fixed_, keys_[kPhiloxRounds][2];
};
#endif

}  // namespace

void philox_batch(const PhiloxKey& key, Varying varying, const int64_t* halves, uint64_t fixed,
                  int count, void* memory) {
  Block* blocks = static_cast<Block*>(memory);
  int done = 0;
#ifdef __x86_64__
  if (isa() == Isa::kAvx512) {
    done = run_avx512(
        [&] { return VectorPhilox<Avx512>(key, varying, fixed).fill(halves, count, blocks); });
  } else if (isa() == Isa::kAvx2) {
    done = run_avx2(
        [&] { return VectorPhilox<Avx2>(key, varying, fixed).fill(halves, count, blocks); });
  }
#endif
  for (int i = done; i < count; ++i) {
    const Block block = philox(
        key, varying == Varying::kLow ? Block::of(halves[i], fixed) : Block::of(fixed, halves[i]));
    memcpy(blocks + i, &block, sizeof(block));
  }
}

}  // namespace paddle_rng::cpu
