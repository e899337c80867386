// Layout: block g yields the g-th group of consecutive logical indices.
//
// `seeder.at(position)` makes the bits, and `fill_blocks(bits, groups, count, blocks)`, found
// beside their type, writes the blocks of some groups.
#pragma once

#include "core/launch/cpu/batch.h"
#include "core/launch/cpu/tile.h"

namespace paddle_rng::cpu {

template <class S, class Bits>
void retry_rejected(const S& sampler, const Bits& bits, std::span<const int64_t> groups,
                    const Tile<S>& tile, typename S::Value* values) {
  vectorized([&] {
    for (size_t i = 0; i < groups.size(); ++i) {
      Group<S> group;
      std::copy_n(tile.results + i * kSamplesPerBlock<S>, kSamplesPerBlock<S>, group.result);
      if (group.accepted()) continue;
      std::copy_n(values + i * kGroupSize<S>, kGroupSize<S>, group.value);
      group.retry(sampler, bits, groups[i]);
      std::copy_n(group.value, kGroupSize<S>, values + i * kGroupSize<S>);
    }
  });
}

template <class S, class Seeder>
void fill_groups(const Draw& draw, Position position, const Seeder& seeder, const S& sampler) {
  using Value = typename S::Value;
  for_each_batch(draw, kGroupSize<S>, kTileBlocks * kGroupSize<S>, kGrain, [&](const Batch& batch) {
    Tile<S> tile;
    alignas(64) int64_t groups[kTileBlocks];
    const size_t group_count = batch.slots / kGroupSize<S>;
    batch.list_groups(groups);
    Value* values =
        tile.place_for(batch.memory_of<Value>(kOutput), batch.line_of(kOutput, batch.pieces[0]));
    if constexpr (S::kReadsInput) batch.load(kParameter, values);

    const auto bits = seeder.at(batch.key_with(position));
    fill_blocks(bits, groups, group_count, tile.words);
    const bool accepted = tile.run(sampler, batch.slots / S::kValues, values);
    if constexpr (S::kRejects) {
      if (!accepted) retry_rejected(sampler, bits, {groups, group_count}, tile, values);
    }
    if (values == tile.values) batch.store(kOutput, values);
    if constexpr (S::kMasks) {
      if (draw.has(kMask)) batch.store(kMask, tile.results);
    }
  });
}

// The parameters lie kPitch apart.
template <int kPitch, class S>
INLINED void run_varying(const S sampler, int64_t samples, const typename S::Word* __restrict words,
                         const typename S::Parameter* __restrict parameters,
                         typename S::Value* __restrict values) {
  for (int64_t i = 0; i < samples; ++i) {
    UNROLL
    for (int which = 0; which < S::kValues; ++which) {
      const int64_t slot = i * S::kValues + which;
      typename S::Parameter own[S::kParameters];
      UNROLL
      for (int p = 0; p < S::kParameters; ++p) own[p] = parameters[p * kPitch + slot];
      values[slot] = sampler(own, words + i * S::kWords, which);
    }
  }
}

// For a sampler whose elements have parameters of their own: see PerElement in portable/layouts.h.
template <class S, class Seeder>
void fill_varying_groups(const Draw& draw, Position position, const Seeder& seeder,
                         const S& sampler) {
  using Parameter = typename S::Parameter;
  static constexpr int kSlots = kTileBlocks * kGroupSize<S>;
  for_each_batch(draw, kGroupSize<S>, kSlots, kGrain, [&](const Batch& batch) {
    alignas(64) int64_t groups[kTileBlocks];
    alignas(64) typename S::Word words[kSlots / S::kValues * S::kWords];
    alignas(64) Parameter parameters[S::kParameters * kSlots];
    alignas(64) typename S::Value values[kSlots];
    for (int p = 0; p < S::kParameters; ++p) batch.load(kParameter + p, parameters + p * kSlots);
    batch.list_groups(groups);
    fill_blocks(seeder.at(batch.key_with(position)), groups, batch.slots / kGroupSize<S>, words);
    vectorized(
        [&] { run_varying<kSlots>(sampler, batch.slots / S::kValues, words, parameters, values); });
    batch.store(kOutput, values);
  });
}

}  // namespace paddle_rng::cpu
