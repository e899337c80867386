#include "core/launch/cpu/find_tagged.h"

#include <array>
#include <bit>
#include <cstring>

#include "core/launch/cpu/isa.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace paddle_rng::cpu {
namespace {

// For each byte, the positions of its set bits.
constexpr auto kSetBits = [] {
  std::array<std::array<uint16_t, 8>, 256> table{};
  for (unsigned byte = 0; byte < 256; ++byte) {
    for (unsigned rest = byte, i = 0; rest != 0; rest &= rest - 1)
      table[byte][i++] = std::countr_zero(rest);
  }
  return table;
}();

int by_table(const uint8_t* tags, int count, uint8_t tag, uint16_t* found) {
  using Places = uint16_t __attribute__((vector_size(16)));
  constexpr uint64_t kEachByte = 0x0101010101010101, kGatherTopBits = 0x0002040810204081;
  int64_t length = 0;
  Places first = {};
  for (int i = 0; i < count; i += 8, first += 8) {
    uint64_t eight;
    memcpy(&eight, tags + i, sizeof(eight));
    // Only a byte that equals the tag keeps its top bit.
    const uint64_t equal = (0x80 * kEachByte - (eight ^ tag * kEachByte)) & 0x80 * kEachByte;
    const uint8_t mask = equal * kGatherTopBits >> 56;
    const Places places = first + std::bit_cast<Places>(kSetBits[mask]);
    memcpy(found + length, &places, sizeof(places));
    length += std::popcount(mask);
  }
  return length;
}

#ifdef __x86_64__
[[TARGET_AVX512]] int by_compressing(const uint8_t* tags, int count, uint8_t tag, uint16_t* found) {
  using Places = int32_t __attribute__((vector_size(64)));
  int64_t length = 0;
  Places places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  for (int i = 0; i < count; i += 16, places += 16) {
    const __mmask16 mask = _mm_cmpeq_epi8_mask(_mm_loadu_epi8(tags + i), _mm_set1_epi8(tag));
    const __m512i kept = _mm512_mask_compress_epi32(__m512i(places), mask, __m512i(places));
    _mm256_storeu_epi16(found + length, _mm512_cvtepi32_epi16(kept));
    length += __builtin_popcount(mask);
  }
  return length;
}
#endif

}  // namespace

int find_tagged(const uint8_t* tags, int count, uint8_t tag, uint16_t* found) {
#ifdef __x86_64__
  if (isa() == Isa::kAvx512) return by_compressing(tags, count, tag, found);
#endif
  return vectorized([=] { return by_table(tags, count, tag, found); });
}

}  // namespace paddle_rng::cpu
