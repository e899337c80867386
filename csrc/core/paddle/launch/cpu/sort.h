#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <vector>

#include "core/launch/cpu/threads.h"

namespace paddle_rng::cpu {

struct SortEntry {
  uint32_t key, index;
};

// A counting sort by `bits` bits of the key from `shift` up. Returns where each bucket ends.
std::vector<uint32_t> distribute(uint32_t count, const auto& entry_at, int shift, int bits,
                                 SortEntry* to) {
  std::vector<uint32_t> places(1 << bits);
  const auto place = [&](SortEntry entry) -> uint32_t& {
    return places[uint64_t{entry.key} >> shift & (places.size() - 1)];
  };
  for (uint32_t i = 0; i < count; ++i) ++place(entry_at(i));
  std::exclusive_scan(places.begin(), places.end(), places.begin(), 0u);
  for (uint32_t i = 0; i < count; ++i) to[place(entry_at(i))++] = entry_at(i);
  return places;
}

// A stable sort, on threads, by the low `key_bits` of keys that are evenly spread. Writes the keys
// in order, and where each one was.
//
// The top bits cut the keys into buckets that fit the cache. Two passes over the rest sort each.
inline void sort_random_keys(std::span<const uint32_t> keys, int key_bits, uint32_t* sorted,
                             uint32_t* indices) {
  const int top_bits =
      std::clamp<int>(std::bit_width(keys.size() >> 13), 0, std::min(key_bits, 11));
  const int rest = key_bits - top_bits;
  std::vector<SortEntry> entries(keys.size());
  const auto ends = distribute(
      keys.size(), [&](uint32_t i) { return SortEntry{keys[i], i}; }, rest, top_bits,
      entries.data());
  in_parallel(ends.size(), 2, [&](int64_t bucket, int64_t end) {
    for (std::vector<SortEntry> spare; bucket < end; ++bucket) {
      const uint32_t first = bucket == 0 ? 0 : ends[bucket - 1], count = ends[bucket] - first;
      SortEntry* own = entries.data() + first;
      spare.resize(count);
      distribute(count, [&](uint32_t i) { return own[i]; }, 0, rest / 2, spare.data());
      distribute(count, [&](uint32_t i) { return spare[i]; }, rest / 2, rest - rest / 2, own);
      for (uint32_t i = 0; i < count; ++i)
        sorted[first + i] = own[i].key, indices[first + i] = own[i].index;
    }
  });
}

}  // namespace paddle_rng::cpu
