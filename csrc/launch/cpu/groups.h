// Layout: block g yields the g-th group of consecutive elements. Any region, on threads.
#pragma once

#include <span>

#include "launch/cpu/threads.h"
#include "launch/cpu/tile.h"

namespace paddle_rng::cpu {

// The next elements of a region, as the groups to draw and the pieces of them to keep.
struct TilePlan {
  struct Piece {
    int64_t element;
    int slot;  // Where the piece starts among the tile's values.
    int count;
  };

  alignas(64) int64_t groups[kTileBlocks];
  Piece pieces[kTileBlocks];
  int group_count, piece_count;

  // Plans from `element` towards `end`, and returns the first element left out.
  template <int kGroupSize>
  INLINED int64_t cover(const Region& region, int64_t element, int64_t end) {
    group_count = piece_count = 0;
    while (element < end && group_count < kTileBlocks) {
      const int64_t within = element % region.run_length;
      const int64_t index = region.start_of(element / region.run_length) + within;
      const int skipped = index % kGroupSize;
      const int64_t room = (kTileBlocks - group_count) * kGroupSize - skipped;
      const int count = std::min({region.run_length - within, end - element, room});
      pieces[piece_count++] = {element, group_count * kGroupSize + skipped, count};
      const int touched = math::ceil_div(skipped + count, kGroupSize);
      for (int i = 0; i < touched; ++i) groups[group_count + i] = index / kGroupSize + i;
      group_count += touched;
      element += count;
    }
    return element;
  }
};

template <class S, class Bits>
void retry_rejected(const S& sampler, const Bits& bits, const TilePlan& plan, const Tile<S>& tile,
                    typename S::Value* values) {
  vectorized([&] {
    for (int i = 0; i < plan.group_count; ++i) {
      Group<S> group;
      std::copy_n(tile.results + i * kSamplesPerBlock<S>, kSamplesPerBlock<S>, group.result);
      if (group.accepted()) continue;
      std::copy_n(values + i * kGroupSize<S>, kGroupSize<S>, group.value);
      group.retry(sampler, bits, plan.groups[i]);
      std::copy_n(group.value, kGroupSize<S>, values + i * kGroupSize<S>);
    }
  });
}

// `fill_blocks(bits, groups, count, blocks)`, found beside Bits, writes the blocks of some groups.
template <class S, class Bits>
void fill_groups(const Arrays& arrays, const Region& region, const Bits& bits, const S& sampler) {
  using Value = typename S::Value;
  in_parallel(arrays.count, kGrain, [&](int64_t element, int64_t end) {
    TilePlan plan;
    Tile<S> tile;
    while (element < end) {
      element = vectorized([&] { return plan.cover<kGroupSize<S>>(region, element, end); });
      const int slots = plan.group_count * kGroupSize<S>;
      const std::span pieces(plan.pieces, plan.piece_count);
      const bool ragged = pieces[0].count != slots;
      Value* values = tile.place_for(arrays, pieces[0].element, !ragged);

      if (S::kReadsInput && ragged) std::fill_n(values, slots, Value{});
      for (const auto& piece : pieces) tile.load(arrays, piece.element, piece.count, piece.slot);
      fill_blocks(bits, plan.groups, plan.group_count, tile.words);
      const bool accepted = tile.run(sampler, slots / S::kValues, values);
      if constexpr (S::kRejects) {
        if (!accepted) retry_rejected(sampler, bits, plan, tile, values);
      }
      if (values != tile.values) continue;
      for (const auto& piece : pieces) tile.store(arrays, piece.element, piece.count, piece.slot);
    }
  });
}

}  // namespace paddle_rng::cpu
