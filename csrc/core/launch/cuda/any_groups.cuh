// Chooses the kernel for the layout of groups.cuh: the dense one, tiles, or boxes.
#pragma once

#include "core/launch/cuda/boxed_groups.cuh"
#include "core/launch/cuda/group_map.cuh"
#include "core/launch/cuda/tiled_groups.cuh"

namespace paddle_rng::cuda {

// False if the draw needs a general kernel.
template <class S, class Seeder>
bool try_dense_groups(const Draw& draw, const Ticket& ticket, const Seeder& seeder,
                      const S& sampler) {
  constexpr int64_t kWidth = kGroupSize<S>;
  // A cursor cannot carry past a multiple of 2^32 groups. In a draw from group 0 none has to.
  const int64_t first_group = draw.grid.first_index / kWidth;
  const bool carries =
      first_group != 0 && uint32_t(first_group) + draw.grid.count() / kWidth > UINT32_MAX;
  const bool has_dense_kernel =
      std::is_floating_point_v<typename S::Value> || is_array_of<typename S::Value>(draw.dtype());
  const bool fits = draw.is_dense() && is_aligned(draw.dense()) && has_dense_kernel &&
                    draw.grid.first_index % kWidth == 0 && !carries;
  if (fits)
    fill_dense_groups(draw.dense(), ticket, seeder, sampler, ConsecutiveGroups{first_group});
  return fits;
}

template <class S, class Seeder>
void fill_groups(const Draw& draw, const Ticket& ticket, const Seeder& seeder, const S& sampler) {
  if (try_dense_groups(draw, ticket, seeder, sampler)) return;
  if constexpr (S::kIsCommon && std::is_same_v<typename S::Value, float>) {
    // The map finds a key for each group and a tile once, so tiles win for long runs with no input.
    const bool wants_map = S::kReadsInput || draw.grid.axis[0].size < 512;
    if (const auto map = wants_map ? GroupMap::of(draw, kGroupSize<S>) : std::nullopt) {
      return fill_dense_groups(draw.dense(), ticket, seeder, sampler, *map);
    }
  }
  const Tiling tiling(draw, kGroupSize<S>);
  // A tile writes a mask four bytes at a time, which is slower.
  if (tiling.threads > 0 && (!tiling.has_only_packs() || draw.has(kMask))) {
    const Boxing boxing(draw, kGroupSize<S>, kMostCells<S>, /*takes_shifted_runs=*/S::kReadsInput);
    return launch(boxed_groups<S, Seeder>, boxing.corners.count(), kThreads, boxing, ticket, seeder,
                  sampler);
  }
  launch(tiled_groups<S, Seeder>, blocks_for(tiling.threads), kThreads, tiling, ticket, seeder,
         sampler);
}

}  // namespace paddle_rng::cuda
