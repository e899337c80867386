// Chooses tokens (see launch/tokens.h) from rows that are too short to fill a block of threads. A
// row has 1 to 32 lanes of one warp, which all run the sampler and come to the same decisions.
#pragma once

#include <bit>

#include "core/launch/cuda/pack.cuh"
#include "core/launch/cuda/places.cuh"
#include "core/launch/tokens.h"

namespace paddle_rng::cuda {

template <class T, class Bits>
struct ShortRow {
  const T* logits;
  int length;
  int64_t stride;
  Bits bits;
  int lanes;

  // Every token gets its exact score: in rows this short, some lane would nearly always need one.
  __device__ Survey survey(float floor, const auto& scoring) const {
    Survey own;
    for_each_group([&](int group, const Logits& x) {
      if (own.add(x) < floor) return;
      const Block block = bits.at(group);
      UNROLL
      for (int i = 0; i < kTokensPerBlock; ++i) {
        const Candidate next = scoring.candidate(group * kTokensPerBlock + i, x[i], block.word[i]);
        if (x[i] >= floor && next.beats(own.best)) own.best = next;
      }
    });
    return combined(own, [](const Survey& a, const Survey& b) { return a.with(b); });
  }

  __device__ Masses masses(float floor, float pivot, const auto& weight_of) const {
    Masses own;
    for_each_group([&](int, const Logits& x) {
      UNROLL
      for (const float logit : x) own.add(logit, weight_of(logit), floor, pivot);
    });
    return combined(own, [](const Masses& a, const Masses& b) { return a.with(b); });
  }

  __device__ float kth_greatest(int64_t k, float top) const {
    return floor_for_count(k, -FLT_MAX, top, [&](float floor) {
      int count = 0;
      for_each_group([&](int, const Logits& x) {
        UNROLL
        for (const float logit : x) count += logit >= floor;
      });
      return combined(count, [](int a, int b) { return a + b; });
    });
  }

 private:
  __device__ unsigned peers() const {
    return kWholeWarp >> (kWarp - lanes) << (threadIdx.x % kWarp & -lanes);
  }

  template <class Value, class Combine>
  __device__ Value combined(Value value, Combine combine) const {
    NO_UNROLL
    for (int step = 1; step < lanes; step *= 2) {
      uint32_t words[sizeof(Value) / 4];
      memcpy(words, &value, sizeof(value));
      UNROLL
      for (uint32_t& word : words) word = __shfl_xor_sync(peers(), word, step);
      Value other;
      memcpy(&other, words, sizeof(other));
      value = combine(value, other);
    }
    return value;
  }

  // A token that is not there has the logit minus infinity.
  __device__ void for_each_group(const auto& body) const {
    const bool has_packs =
        stride == 1 && reinterpret_cast<uintptr_t>(logits) % alignof(Pack<T, kTokensPerBlock>) == 0;
    NO_UNROLL
    for (int done = 0; done * kTokensPerBlock < length; done += lanes) {
      const int group = done + (threadIdx.x & (lanes - 1)), first = group * kTokensPerBlock;
      Logits x;
      if (has_packs && first + kTokensPerBlock <= length) {
        load_pack(logits + first, x);
      } else {
        UNROLL
        for (int i = 0; i < kTokensPerBlock; ++i) {
          x[i] = first + i < length ? float(logits[(first + i) * stride]) : -INFINITY;
        }
      }
      body(group, x);
    }
  }
};

inline constexpr int kShortRowBlocksPerSm = 4;

template <class T, class S, class Seeder>
__global__ void __launch_bounds__(kThreads, kShortRowBlocksPerSm)
    short_token_rows(const __grid_constant__ GridPlaces<int64_t> places, Ticket ticket,
                     Seeder seeder, const __grid_constant__ typename S::Filters shared_filters,
                     bool shares_filters, int lane_bits) {
  const auto& shared_bits = claim(ticket, seeder);
  using Bits = std::remove_cvref_t<decltype(shared_bits)>;
  const Draw& draw = places.draw;
  NO_UNROLL
  for (int64_t element = first_item() >> lane_bits; element < places.count;
       element += gridDim.x * kThreads >> lane_bits) {
    const Offsets offset = draw.grid.locate(element);
    typename S::Filters filters = shared_filters;
    if (!shares_filters) {
      double parameters[kMaxParameters] = {};
      UNROLL
      for (int i = 1; i < kMaxParameters; ++i) parameters[i] = places.parameter<double>(i, offset);
      filters = S::filters_of(parameters);
    }
    const ShortRow<T, Bits> row = {
        static_cast<const T*>(draw.array[kParameter].data) + offset[kParameter],
        int(draw.scalars.integer[0]), draw.scalars.integer[1],
        S::row_bits(bits_for(draw, offset[kKeys], shared_bits), draw.index_at(offset)),
        1 << lane_bits};
    const int64_t token = S::choose(row, filters);
    if ((threadIdx.x & (row.lanes - 1)) == 0) {
      static_cast<int64_t*>(draw.array[kOutput].data)[offset[kOutput]] = token;
    }
  }
}

// False if the rows are better served by a block each.
template <class S, class Seeder>
bool try_short_rows(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  const int64_t rows = draw.grid.count(), length = draw.scalars.integer[0];
  // The more rows there are, the fewer lanes each needs to keep the card full.
  const int64_t to_fill =
      math::ceil_div<int64_t>(1024 * multiprocessors(), std::max<int64_t>(rows, 1));
  if (length > (to_fill <= 2 * kWarp ? 4096 : 256)) return false;
  const int64_t groups = math::ceil_div<int64_t>(length, kTokensPerBlock);
  const int64_t lanes =
      std::clamp<int64_t>(std::max(to_fill, groups / 8), 1, std::min<int64_t>(groups, kWarp));
  const int lane_bits = std::bit_width(uint64_t(lanes - 1));
  const unsigned blocks =
      std::min<unsigned>(blocks_for(rows << lane_bits), kShortRowBlocksPerSm * multiprocessors());
  const bool shares_filters = std::none_of(draw.array + kParameter + 1, draw.array + kArrays,
                                           [](const Array& each) { return each.data; });
  visit_floating(draw.array[kParameter].dtype, [&]<class T>(T) {
    launch(short_token_rows<T, S, Seeder>, blocks, kThreads, GridPlaces<int64_t>(draw), ticket,
           seeder, S::filters_of(draw.scalars.real), shares_filters, lane_bits);
  });
  return true;
}

}  // namespace paddle_rng::cuda
