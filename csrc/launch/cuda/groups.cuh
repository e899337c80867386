// Layout: block g yields the g-th group of consecutive elements.
//
// `Source` makes the bits from a Position: `source.at(position)`. Bits have `cursor<kStride>(g)`,
// whose `next()` gives the blocks g, g + kStride and so on, but need not carry past a multiple of
// 2^32. Regions and rejecting samplers need `at(g, attempt)` too.
#pragma once

#include "launch/cuda/grid.cuh"
#include "launch/cuda/pack.cuh"
#include "launch/cuda/ticket.cuh"
#include "launch/sampler.h"

namespace paddle_rng::cuda {

// A thread takes this many groups at a time, so that their loads and their arithmetic overlap.
inline constexpr int kGroupsAtOnce = 4;

// One group, whose slots [begin, end) are the output from `element + begin` on.
template <class T, class S, class Bits>
__device__ __forceinline__ void draw_part_of_group(const Arrays& arrays, const Bits& bits,
                                                   const S& sampler, int64_t index,
                                                   const Block& block, int64_t element, int begin,
                                                   int end) {
  const bool is_pack =
      begin == 0 && end == kGroupSize<S> && element % kGroupSize<S> == 0 && is_aligned(arrays);
  Group<S> group;
  if constexpr (S::kReadsInput) {
    const T* input = static_cast<const T*>(arrays.input) + element;
    is_pack ? load_pack(input, group.value) : load_slots(input, group.value, begin, end);
  }
  group.sample_from(sampler, block);
  if constexpr (S::kRejects) group.retry(sampler, bits, index);
  const auto store = [&](auto* to, const auto& values) {
    is_pack ? store_pack(to, values) : store_slots(to, values, begin, end);
  };
  store(static_cast<T*>(arrays.output) + element, group.value);
  if constexpr (S::kMasks) {
    if (arrays.mask) store(arrays.mask + element, group.result);
  }
}

// kGroupsAtOnce whole groups, kThreads apart, with wide accesses. For all threads of a warp.
template <class T, class S, class Bits, class Cursor>
__device__ __forceinline__ void draw_whole_groups(const Arrays& arrays, const Bits& bits,
                                                  const S& sampler, int64_t index, Cursor& cursor,
                                                  int64_t element) {
  constexpr int kPitch = kThreads * kGroupSize<S>;
  Group<S> groups[kGroupsAtOnce];
  if constexpr (S::kReadsInput) {
    UNROLL
    for (int i = 0; i < kGroupsAtOnce; ++i) {
      load_pack(static_cast<const T*>(arrays.input) + element + i * kPitch, groups[i].value);
    }
  }
  UNROLL
  for (int i = 0; i < kGroupsAtOnce; ++i) {
    groups[i].sample_from(sampler, cursor.next());
    if constexpr (S::kRejects) groups[i].retry(sampler, bits, index + i * kThreads);
    store_packs_of_warp(static_cast<T*>(arrays.output) + element + i * kPitch, groups[i].value);
    if constexpr (S::kMasks) {
      if (arrays.mask) store_pack(arrays.mask + element + i * kPitch, groups[i].result);
    }
  }
}

// Blocks from `whole_blocks` on have the tail, or a misaligned view.
template <class T, class S, class Source>
__global__ void __launch_bounds__(kThreads)
    dense_groups(Arrays arrays, Ticket ticket, Source source, S sampler, int64_t first_group,
                 unsigned whole_blocks, int per_thread) {
  constexpr int64_t kSize = kGroupSize<S>;
  const auto bits = claim(ticket, source);
  int64_t group = first_item(per_thread);
  auto cursor = bits.template cursor<kThreads>(first_group + group);
  if (blockIdx.x < whole_blocks) {
#pragma unroll 1
    for (int round = 0; round < per_thread;
         round += kGroupsAtOnce, group += kGroupsAtOnce * kThreads) {
      draw_whole_groups<T>(arrays, bits, sampler, first_group + group, cursor, group * kSize);
    }
    return;
  }
#pragma unroll 1
  for (int round = 0; round < per_thread && group * kSize < arrays.count;
       ++round, group += kThreads) {
    draw_part_of_group<T>(arrays, bits, sampler, first_group + group, cursor.next(), group * kSize,
                          0, min(arrays.count - group * kSize, kSize));
  }
}

// An item is one of the `groups_per_run` groups that a run can touch.
template <class T, class S, class Source>
__global__ void __launch_bounds__(kThreads)
    region_groups(Arrays arrays, const __grid_constant__ Region region, Ticket ticket,
                  Source source, S sampler, int64_t groups_per_run, int64_t items, int per_thread) {
  constexpr int64_t kSize = kGroupSize<S>;
  const auto bits = claim(ticket, source);
  int64_t item = first_item(per_thread);
  const int64_t end = min(items, item + per_thread * kThreads);
  while (item < end) {
    // Divide once for all of this thread's items in a run.
    const int64_t run = item / groups_per_run, start = region.start_of(run);
    const int64_t end_in_run = min(end, (run + 1) * groups_per_run);
    int64_t group = start / kSize + item % groups_per_run;
#pragma unroll 1
    for (; item < end_in_run; item += kThreads, group += kThreads) {
      const int64_t within = group * kSize - start;
      draw_part_of_group<T>(arrays, bits, sampler, group, bits.at(group),
                            run * region.run_length + within, max(-within, int64_t{0}),
                            min(region.run_length - within, kSize));
    }
  }
}

// The output is the draw's elements from group `first_group` on.
template <class S, class Source>
void fill_groups(const Arrays& arrays, const Ticket& ticket, const Source& source, const S& sampler,
                 int64_t first_group = 0) {
  const int64_t groups = math::ceil_div<int64_t>(arrays.count, kGroupSize<S>);
  // Memory is faster for short blocks, and arithmetic for long ones.
  const int per_thread =
      kGroupsAtOnce * items_per_thread(groups / kGroupsAtOnce, S::kReadsInput ? 2 : 8);
  const unsigned whole_blocks =
      is_aligned(arrays) ? arrays.count / kGroupSize<S> / (per_thread * kThreads) : 0;
  visit_filled_by<typename S::Value>(arrays.dtype, [&]<class T>(T) {
    launch(dense_groups<T, S, Source>, blocks_for(groups, per_thread * kThreads), kThreads, arrays,
           ticket, source, sampler, first_group, whole_blocks, per_thread);
  });
}

template <class S, class Source>
void fill_groups(const Arrays& arrays, const Region& region, const Ticket& ticket,
                 const Source& source, const S& sampler) {
  constexpr int64_t kSize = kGroupSize<S>;
  // From group 0, blocks start at multiples of a power of two, and so no cursor has to carry.
  const int64_t first_group = region.first / kSize;
  const bool carries =
      first_group != 0 && uint32_t(first_group) + arrays.count / kSize > UINT32_MAX;
  if (region.axes == 0 && region.first % kSize == 0 && !carries) {
    return fill_groups(arrays, ticket, source, sampler, first_group);
  }
  const int64_t groups_per_run = math::ceil_div(region.run_length + kSize - 1, kSize);
  const int64_t items = arrays.count / region.run_length * groups_per_run;
  const int per_thread = items_per_thread(items, 16);
  visit_filled_by<typename S::Value>(arrays.dtype, [&]<class T>(T) {
    launch(region_groups<T, S, Source>, blocks_for(items, per_thread * kThreads), kThreads, arrays,
           region, ticket, source, sampler, groups_per_run, items, per_thread);
  });
}

}  // namespace paddle_rng::cuda
