// Layout: block g yields the g-th group of consecutive elements. This is the dense kernel, and
// any_groups.cuh chooses between it and the general ones.
//
// `seeder.at(position)` makes the bits. They have `cursor<kStride>(g)`, whose `next()` gives the
// blocks g, g + kStride and so on, but need not carry past a multiple of 2^32. Rejecting samplers
// need `at(g, attempt)` too.
#pragma once

#include "core/launch/cuda/pack.cuh"
#include "core/launch/cuda/ticket.cuh"
#include "core/launch/sampler.h"

namespace paddle_rng::cuda {

// One group, whose first `end` slots are the output from `element` on.
template <class T, class S, class Bits>
__device__ __forceinline__ void draw_part_of_group(const Arrays& arrays, const Bits& bits,
                                                   const S& sampler, int64_t index,
                                                   const Block& block, int64_t element, int end) {
  const bool is_pack = end == kGroupSize<S> && is_aligned(arrays);
  Group<S> group;
  if constexpr (S::kReadsInput) {
    const T* input = static_cast<const T*>(arrays.input) + element;
    is_pack ? load_pack(input, group.value) : load_slots(input, group.value, end);
  }
  group.sample_from(sampler, block);
  if constexpr (S::kRejects) group.retry(sampler, bits, index);
  const auto store = [&](auto* to, const auto& values) {
    is_pack ? store_pack(to, values) : store_slots(to, values, end);
  };
  store(static_cast<T*>(arrays.output) + element, group.value);
  if constexpr (S::kMasks) {
    if (arrays.mask) store(arrays.mask + element, group.result);
  }
}

// S::kGroupsAtOnce whole groups, kThreads apart, with wide accesses. For all threads of a warp.
template <class T, class S, class Bits, class Cursor>
__device__ __forceinline__ void draw_whole_groups(const Arrays& arrays, const Bits& bits,
                                                  const S& sampler, int64_t index, Cursor& cursor,
                                                  int64_t element) {
  constexpr int kPitch = kThreads * kGroupSize<S>;
  Group<S> groups[S::kGroupsAtOnce];
  if constexpr (S::kReadsInput) {
    UNROLL
    for (int i = 0; i < S::kGroupsAtOnce; ++i) {
      load_pack(static_cast<const T*>(arrays.input) + element + i * kPitch, groups[i].value);
    }
  }
  UNROLL
  for (int i = 0; i < S::kGroupsAtOnce; ++i) {
    groups[i].sample_from(sampler, cursor.next());
    if constexpr (S::kRejects) groups[i].retry(sampler, bits, index + i * kThreads);
    store_packs_of_warp(static_cast<T*>(arrays.output) + element + i * kPitch, groups[i].value);
    if constexpr (S::kMasks) {
      if (arrays.mask) store_pack(arrays.mask + element + i * kPitch, groups[i].result);
    }
  }
}

// The draw's groups from `first` on, in the order of memory.
struct ConsecutiveGroups {
  int64_t first = 0;

  template <int kWidth, class Bits>
  __device__ auto cursor(const Bits& bits, int64_t group) const {
    return bits.template cursor<kThreads>(first + group);
  }
};

// Blocks from `whole_blocks` on have the tail, or a misaligned view.
template <class T, class S, class Seeder, class Groups>
__global__ void __launch_bounds__(kThreads)
    dense_groups(Arrays arrays, Ticket ticket, Seeder seeder, S sampler,
                 const __grid_constant__ Groups groups, unsigned whole_blocks, int per_thread) {
  constexpr int64_t kSize = kGroupSize<S>;
  // Only float16 needs the floor. Its comparison takes a twentieth of an exponential's time.
  if constexpr (requires { sampler.float16_floor; } && !std::is_same_v<T, Float16>) {
    sampler.float16_floor = -INFINITY;
  }
  const auto bits = claim(ticket, seeder);
  int64_t group = first_item(per_thread);
  auto cursor = groups.template cursor<kSize>(bits, group);
  if (blockIdx.x < whole_blocks) {
    NO_UNROLL
    for (int round = 0; round < per_thread;
         round += S::kGroupsAtOnce, group += S::kGroupsAtOnce * kThreads) {
      draw_whole_groups<T>(arrays, bits, sampler, groups.first + group, cursor, group * kSize);
    }
    return;
  }
  NO_UNROLL
  for (int round = 0; round < per_thread && group * kSize < arrays.count;
       ++round, group += kThreads) {
    draw_part_of_group<T>(arrays, bits, sampler, groups.first + group, cursor.next(), group * kSize,
                          min(arrays.count - group * kSize, kSize));
  }
}

template <class S, class Seeder, class Groups = ConsecutiveGroups>
void fill_dense_groups(const Arrays& arrays, const Ticket& ticket, const Seeder& seeder,
                       const S& sampler, const Groups& order = {}) {
  const int64_t groups = math::ceil_div<int64_t>(arrays.count, kGroupSize<S>);
  // Samplers that read an input are faster with few groups a thread, and the others with many.
  const int per_thread =
      S::kGroupsAtOnce *
      items_per_thread(groups / S::kGroupsAtOnce, (S::kReadsInput ? 8 : 32) / S::kGroupsAtOnce);
  const unsigned whole_blocks =
      is_aligned(arrays) ? arrays.count / kGroupSize<S> / (per_thread * kThreads) : 0;
  visit_filled_by<typename S::Value>(arrays.dtype, [&]<class T>(T) {
    launch(dense_groups<T, S, Seeder, Groups>, blocks_for(groups, per_thread * kThreads), kThreads,
           arrays, ticket, seeder, sampler, order, whole_blocks, per_thread);
  });
}

}  // namespace paddle_rng::cuda
