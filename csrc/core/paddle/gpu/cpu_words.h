// The words of bits.h on the CPU, a tile at a time. Launchers find these beside their first
// argument.
#pragma once

#include "core/paddle/gpu/bits.h"

namespace paddle_rng::paddle::gpu_stream {

// The given draw of each of `count` threads, which are at most cpu::kTileBlocks.
void fill_threads(const ThreadWords& words, const int64_t* threads, int count, uint64_t draw,
                  void* blocks);
void fill_columns(const ThreadWords& words, uint64_t first, int count, uint64_t draw, void* blocks);

void fill_blocks(const GroupWords& bits, const int64_t* groups, int count, void* blocks);
void fill_blocks(const MinstdWords& bits, const int64_t* groups, int count, uint32_t* words);

}  // namespace paddle_rng::paddle::gpu_stream
