// The words of bits.h on the CPU, a tile at a time. The launchers find these functions by
// argument-dependent lookup.
#pragma once

#include <numeric>

#include "core/launch/cpu/philox_batch.h"
#include "core/launch/cpu/tile.h"
#include "core/paddle/gpu/bits.h"

namespace paddle_rng::paddle::gpu_stream {

// The given draw of each of `count` of Paddle's threads, which are at most cpu::kTileBlocks.
// It is not inlined, or each cpu::vectorized body that calls it would get copies of philox_batch.
[[gnu::noinline]] inline void fill_threads(const ThreadWords& words, const int64_t* threads,
                                           int count, uint64_t draw, void* blocks) {
  const auto fill_aligned = [&](uint64_t counter, void* to) {
    cpu::philox_batch(words.key, cpu::Varying::kHigh, threads, counter, count, to);
  };
  if (words.shift() == 0) return fill_aligned(words.counter(draw), blocks);
  Block current[cpu::kTileBlocks], next[cpu::kTileBlocks];
  fill_aligned(words.counter(draw), current);
  fill_aligned(words.counter(draw + 1), next);
  for (int i = 0; i < count; ++i) current[i] = splice(current[i], next[i], words.shift());
  memcpy(blocks, current, count * sizeof(Block));
}

inline void fill_columns(const ThreadWords& words, uint64_t first, int count, uint64_t draw,
                         void* blocks) {
  int64_t threads[cpu::kTileBlocks];
  std::iota(threads, threads + count, first);
  fill_threads(words, threads, count, draw, blocks);
}

// This stream has no regions, so the groups of a tile are consecutive.
inline void fill_blocks(const GroupWords& bits, const int64_t* groups, int count, void* blocks) {
  for (int done = 0; done < count;) {
    const uint64_t thread = groups[done] % bits.threads;
    const int columns = std::min<uint64_t>(count - done, bits.threads - thread);
    fill_columns(bits.words, thread, columns, groups[done] / bits.threads,
                 static_cast<Block*>(blocks) + done);
    done += columns;
  }
}

inline void fill_blocks(const MinstdWords& bits, const int64_t* groups, int count,
                        uint32_t* words) {
  auto cursor = bits.cursor<1>(groups[0]);
  for (int i = 0; i < count; ++i) std::copy_n(cursor.next().word, 4, words + 4 * i);
}

}  // namespace paddle_rng::paddle::gpu_stream
