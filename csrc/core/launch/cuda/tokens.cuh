// Chooses tokens (see launch/tokens.h). A block takes a whole row, so there is one launch and no
// scratch memory. All of its threads run the sampler, and come to the same decisions.
//
// A few long rows would leave most of the card idle. Each then gets a cluster of blocks, which
// share the first survey, where nearly all the random bits are made. Each block does the rest by
// itself.
#pragma once

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <bit>

#include "core/launch/cuda/short_rows.cuh"

namespace paddle_rng::cuda {

inline constexpr int kMostRowThreads = 1024;

// Every thread gets all the block's values, combined.
template <class Value, class Combine>
__device__ Value combined_in_block(Value value, Combine combine) {
  namespace cg = cooperative_groups;
  __shared__ alignas(Value) char memory[(kWarp + 1) * sizeof(Value)];
  Value* const of_warp = reinterpret_cast<Value*>(memory);
  const auto warp = cg::tiled_partition<kWarp>(cg::this_thread_block());
  value = cg::reduce(warp, value, combine);
  if (warp.thread_rank() == 0) of_warp[warp.meta_group_rank()] = value;
  __syncthreads();
  if (threadIdx.x < kWarp) {
    value = cg::reduce(warp, threadIdx.x < warp.meta_group_size() ? of_warp[threadIdx.x] : Value{},
                       combine);
    if (threadIdx.x == 0) of_warp[kWarp] = value;
  }
  __syncthreads();
  return of_warp[kWarp];
}

// Makes a block's survey, and a thread's own top, what they would be had it surveyed the row alone.
__device__ inline void pool_with_cluster(Survey& survey, float& own_top) {
#if __CUDA_ARCH__ >= 900
  __shared__ alignas(Survey) char memory[sizeof(Survey)];
  __shared__ float tops[kMostRowThreads];
  Survey* const of_block = reinterpret_cast<Survey*>(memory);
  if (threadIdx.x == 0) *of_block = survey;
  tops[threadIdx.x] = own_top;
  const auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  for (unsigned rank = 0; rank < cluster.num_blocks(); ++rank) {
    survey = survey.with(Survey(*cluster.map_shared_rank(of_block, rank)));
    own_top = fmaxf(own_top, cluster.map_shared_rank(tops, rank)[threadIdx.x]);
  }
  cluster.sync();
#endif
}

// Top-k leaves so few tokens that later passes read them from here, not from the row.
struct Shortlist {
  static constexpr int kCapacity = 2048;
  unsigned count;
  float logits[kCapacity];
  uint32_t tokens[kCapacity];
};

// Each thread's best token so far. Few groups can challenge one, so that work and this memory are
// kept away from the registers of the loop over a row.
struct Leaders {
  Candidate best[kMostRowThreads];
  // The highest Candidate::bar of any thread. A stale one costs work, but changes no result.
  unsigned bar_rank;

  __device__ void reset() {
    best[threadIdx.x] = {};
    if (threadIdx.x == 0) bar_rank = rank_of(-INFINITY);
    __syncthreads();
  }

  __device__ float bar() const {
    return of_rank(*static_cast<const volatile unsigned*>(&bar_rank));
  }

  __device__ __noinline__ void challenge(auto scoring, float floor, int64_t group,
                                         Pack<float, kTokensPerBlock> logits, Block block) {
    Candidate& own = best[threadIdx.x];
    UNROLL
    for (int i = 0; i < kTokensPerBlock; ++i) {
      const float logit = logits.element[i];
      if (!(logit >= floor && scoring.estimate(logit, block.word[i]) >= bar())) continue;
      const Candidate next = scoring.candidate(group * kTokensPerBlock + i, logit, block.word[i]);
      if (!next.beats(own)) continue;
      own = next;
      atomicMax(&bar_rank, rank_of(next.bar()));
    }
  }
};

template <class T, class Bits>
struct TokenRow {
  const T* logits;
  int64_t length, stride;
  const Bits& bits;
  Shortlist& shortlist;
  int sharing_blocks;  // How many blocks share the next pass. It is a power of two.
  bool is_listed = false;
  float own_top;  // Of this thread's tokens, at the last survey.

  __device__ Survey survey(float floor, const auto& scoring) {
    __shared__ alignas(Leaders) char memory[sizeof(Leaders)];
    Leaders& leaders = *reinterpret_cast<Leaders*>(memory);
    leaders.reset();
    Survey own;
    for_each_group([&](int64_t group, const Logits& x) {
      const float top = own.add(x);
      if (top < floor) return;
      const Block block = bits.at(group);
      const uint32_t least =
          min(min(block.word[0], block.word[1]), min(block.word[2], block.word[3]));
      if (scoring.estimate(top, least) >= leaders.bar()) {
        leaders.challenge(scoring, floor, group, {{x[0], x[1], x[2], x[3]}}, block);
      }
    });
    own.best = leaders.best[threadIdx.x];
    own_top = own.top;
    Survey all = combined_in_block(own, [](const Survey& a, const Survey& b) { return a.with(b); });
    if (sharing_blocks > 1) pool_with_cluster(all, own_top);
    sharing_blocks = 1;
    return all;
  }

  __device__ Masses masses(float floor, float pivot, const auto& weight_of) const {
    Masses own;
    for_each_token([&](int64_t, float logit) { own.add(logit, weight_of(logit), floor, pivot); });
    return combined_in_block(own, [](const Masses& a, const Masses& b) { return a.with(b); });
  }

  __device__ float kth_greatest(int64_t k, float top) {
    // The k-th greatest of the threads' own tops is no more than the row's, and seldom much less.
    const auto threads_from = [&](float floor) { return __syncthreads_count(own_top >= floor); };
    const float least = floor_for_count(k, -FLT_MAX, top, threads_from);
    if (k <= blockDim.x && length <= UINT32_MAX) try_to_list(least);
    return floor_for_count(k, least, top, [&](float floor) {
      int64_t count = 0;
      for_each_token([&](int64_t, float logit) { count += logit >= floor; });
      return combined_in_block(count, cooperative_groups::plus<int64_t>());
    });
  }

 private:
  __device__ void try_to_list(float floor) {
    if (threadIdx.x == 0) shortlist.count = 0;
    __syncthreads();
    for_each_token([&](int64_t token, float logit) {
      if (logit < floor) return;
      const unsigned slot = atomicAdd(&shortlist.count, 1);
      if (slot < Shortlist::kCapacity)
        shortlist.logits[slot] = logit, shortlist.tokens[slot] = token;
    });
    __syncthreads();
    is_listed = shortlist.count <= Shortlist::kCapacity;
  }

  __device__ void for_each_token(const auto& body) const {
    for_each_group([&](int64_t group, const Logits& x) {
      UNROLL
      for (int i = 0; i < kTokensPerBlock; ++i) body(group * kTokensPerBlock + i, x[i]);
    });
  }

  // A token that is not there has the logit minus infinity.
  __device__ void for_each_group(const auto& body) const {
    constexpr int kAtOnce = 2;
    const int64_t count =
        is_listed ? shortlist.count : math::ceil_div<int64_t>(length, kTokensPerBlock);
    const bool has_packs =
        !is_listed && stride == 1 &&
        reinterpret_cast<uintptr_t>(logits) % alignof(Pack<T, kTokensPerBlock>) == 0;
    const int64_t packs = has_packs ? length / kTokensPerBlock : 0;
    const unsigned step = sharing_blocks * blockDim.x;
    int64_t item = (blockIdx.x & (sharing_blocks - 1)) * blockDim.x + threadIdx.x;
    NO_UNROLL
    for (; item + (kAtOnce - 1) * step < packs; item += kAtOnce * step) {
      Logits x[kAtOnce];
      UNROLL
      for (int i = 0; i < kAtOnce; ++i)
        load_pack(logits + (item + i * step) * kTokensPerBlock, x[i]);
      UNROLL
      for (int i = 0; i < kAtOnce; ++i) body(item + i * step, x[i]);
    }
    NO_UNROLL
    for (; item < count; item += step) {
      const int64_t group = is_listed ? shortlist.tokens[item] / kTokensPerBlock : item;
      Logits x;
      if (item < packs) load_pack(logits + item * kTokensPerBlock, x);
      UNROLL
      for (int i = 0; i < kTokensPerBlock && item >= packs; ++i) {
        const int64_t token = group * kTokensPerBlock + i;
        if (is_listed) {
          x[i] = token == shortlist.tokens[item] ? shortlist.logits[item] : -INFINITY;
        } else {
          x[i] = token < length ? float(logits[token * stride]) : -INFINITY;
        }
      }
      body(group, x);
    }
  }
};

template <class T, class S, class Seeder>
__global__ void __launch_bounds__(kMostRowThreads)
    token_rows(const __grid_constant__ GridPlaces<int64_t> places, Ticket ticket, Seeder seeder) {
  const auto& shared_bits = claim(ticket, seeder);
  using Bits = std::remove_cvref_t<decltype(shared_bits)>;
  __shared__ Bits row_bits;
  __shared__ double parameters[kMaxParameters];
  __shared__ Shortlist shortlist;
  const Draw& draw = places.draw;
  const int cluster = blocks_in_cluster();
  for (int64_t element = blockIdx.x / cluster; element < places.count; element += gridDim.x) {
    if (threadIdx.x == 0) {
      places.load(element, parameters);
      row_bits = places.with_bits(element, shared_bits, [](const Bits& bits, int64_t row) {
        return S::row_bits(bits, row);
      });
    }
    const T* logits =
        static_cast<const T*>(draw.array[kParameter].data) + draw.grid.locate(element)[kParameter];
    __syncthreads();
    TokenRow<T, Bits> row = {
        logits, draw.scalars.integer[0], draw.scalars.integer[1], row_bits, shortlist, cluster};
    const int64_t token = S::choose(row, S::filters_of(parameters));
    __syncthreads();
    if (threadIdx.x == 0 && blockIdx.x % cluster == 0) places.store(element, token);
  }
}

template <class S, class Seeder>
void fill_tokens(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  if (try_short_rows<S>(draw, ticket, seeder)) return;
  constexpr int kTokensPerThread = 16, kMostBlocks = 1 << 20, kCluster = 4;
  const GridPlaces<int64_t> places(draw);
  const uint64_t wanted = std::bit_ceil<uint64_t>(draw.scalars.integer[0] / kTokensPerThread);
  const int blocks = std::clamp<int64_t>(places.count, 1, kMostBlocks);
  // Where two rows share a multiprocessor, one's barriers and set-up hide behind the other's work.
  const int sms = multiprocessors(), most_threads = kMostRowThreads / (blocks > sms ? 2 : 1);
  const int threads = std::clamp<uint64_t>(wanted, kWarp, most_threads);
  // Clusters cannot be packed to fill all of a card.
  const bool has_room = wanted > kMostRowThreads && blocks * (kCluster + 1) <= sms;
  visit_floating(draw.array[kParameter].dtype, [&]<class T>(T) {
    const auto kernel = token_rows<T, S, Seeder>;
    if (has_room && try_clusters(kernel, blocks, kCluster, threads, places, ticket, seeder)) return;
    launch(kernel, blocks, threads, places, ticket, seeder);
  });
}

}  // namespace paddle_rng::cuda
