// The layout of groups.cuh, in tiles. The bits need `at(g, attempt)`.
#pragma once

#include "core/launch/cuda/groups.cuh"
#include "core/launch/cuda/tile.cuh"

namespace paddle_rng::cuda {

// For a tiling that has only packs.
template <class S, class Seeder>
__global__ void __launch_bounds__(kThreads, kTileBlocksPerSm)
    tiled_groups(const __grid_constant__ Tiling tiling, Ticket ticket, Seeder seeder, S sampler) {
  constexpr int kWidth = kGroupSize<S>;
  const auto& shared_bits = claim(ticket, seeder);
  if (first_item() >= tiling.threads) return;
  Tile<kWidth, /*kHasOnlyPacks=*/true> tile(tiling);
  const auto bits = bits_for(tiling.operands, tile.key_offset(), shared_bits);
  NO_UNROLL
  for (; tile.is_left(); tile.advance()) {
    typename S::Value values[kTileRows][kWidth];
    uint32_t masks[kTileRows][kWidth];
    if constexpr (S::kReadsInput) tile.load(kParameter, values);
    UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      Group<S> group;
      if constexpr (S::kReadsInput) memcpy(group.value, values[row], sizeof(group.value));
      group.sample_from(sampler, bits.at(tile.group(row)));
      if constexpr (S::kRejects) group.retry(sampler, bits, tile.group(row));
      memcpy(values[row], group.value, sizeof(group.value));
      if constexpr (S::kMasks) memcpy(masks[row], group.result, sizeof(group.result));
    }
    tile.store(kOutput, values);
    if constexpr (S::kMasks) {
      if (tiling.operands.has(kMask)) tile.store(kMask, masks);
    }
  }
}

template <class S, class Seeder>
__global__ void __launch_bounds__(kThreads, kTileBlocksPerSm - S::kWantsRegisters)
    varying_groups(const __grid_constant__ Tiling tiling, Ticket ticket, Seeder seeder, S sampler) {
  constexpr int kWidth = kGroupSize<S>;
  const auto& shared_bits = claim(ticket, seeder);
  if (first_item() >= tiling.threads) return;
  Tile<kWidth> tile(tiling);
  const auto bits = bits_for(tiling.operands, tile.key_offset(), shared_bits);
  [[maybe_unused]] bool takes_all = true;
  NO_UNROLL
  for (; tile.is_left(); tile.advance()) {
    typename S::Parameter parameters[S::kParameters][kTileRows][kWidth];
    UNROLL
    for (int p = 0; p < S::kParameters; ++p) tile.load_parameter(p, parameters[p]);
    typename S::Value values[kTileRows][kWidth];
    UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      using Words = Pack<typename S::Word, kSamplesPerBlock<S> * S::kWords>;
      const auto words = math::bit_cast<Words>(bits.at(tile.group(row)));
      UNROLL
      for (int column = 0; column < kWidth; ++column) {
        typename S::Parameter own[S::kParameters];
        UNROLL
        for (int p = 0; p < S::kParameters; ++p) own[p] = parameters[p][row][column];
        if constexpr (S::kAsserts) takes_all &= S::takes(own);
        values[row][column] =
            sampler(own, words.element + column / S::kValues * S::kWords, column % S::kValues);
      }
    }
    tile.store(kOutput, values);
  }
  if constexpr (S::kAsserts) S::insist(takes_all);
}

// For a sampler whose elements have parameters of their own: see PerElement in portable/layouts.h.
template <class S, class Seeder>
void fill_varying_groups(const Draw& draw, const Ticket& ticket, const Seeder& seeder,
                         const S& sampler) {
  const Tiling tiling(draw, kGroupSize<S>);
  launch(varying_groups<S, Seeder>, blocks_for(tiling.threads), kThreads, tiling, ticket, seeder,
         sampler);
}

}  // namespace paddle_rng::cuda
