// Runs a staged sampler (see launch/sampler.h). A warp holds a tile in shared memory and queues it
// stage by stage, so that it runs one method at a time. In the last stage a lane whose element is
// done takes the next, so none waits for another's rejections.
#pragma once

#include <utility>

#include "core/launch/cuda/launch.cuh"
#include "core/launch/cuda/places.cuh"
#include "core/launch/sampler.h"

namespace paddle_rng::cuda {

inline constexpr int kStagedWarps = 4;

// Here the sampler fetches its own words: it has `run<kStage>(bits, index, attempt, inputs)`. An
// element becomes NaN unless it `accepts(inputs)`.
template <class S, class Places>
class StagedTile {
 public:
  using Value = typename Places::Value;
  using Inputs = Value[S::kInputs];

  // A round is an element for each lane. The last few rejections take as long in any tile, so it
  // has all the memory that leaves room for 32 warps.
  static constexpr int kMostRounds = std::min<int>(32, 6144 / kWarp / (sizeof(Inputs) + 2));

  struct Memory {
    Value values[S::kInputs][kMostRounds * kWarp];  // The first becomes the result.
    uint16_t queue[kMostRounds * kWarp];
  };

  __device__ StagedTile(const Places& places, Memory& memory, int64_t first, int count)
      : places_(places), memory_(memory), first_(first), count_(count) {}

  __device__ void load() {
    constexpr int kAtOnce = Places::kLoadsAtOnce;
    NO_UNROLL
    for (int done = 0; done * kWarp < count_; done += kAtOnce) {
      Inputs inputs[kAtOnce];
      UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        places_.load(first_ + min((done + i) * kWarp + lane_, count_ - 1), inputs[i]);
      }
      UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const int element = (done + i) * kWarp + lane_;
        if (element >= count_) continue;
        const bool is_good = S::accepts(inputs[i]);
        stages_ |= 1u << (is_good ? S::stage_of(inputs[i]) : S::kStages);
        waiting_ |= uint32_t{is_good} << (done + i);
        UNROLL
        for (int input = 0; input < S::kInputs; ++input) {
          memory_.values[input][element] = is_good ? inputs[i][input] : Value(NAN);
        }
      }
    }
    UNROLL
    for (int step = 1; step < kWarp; step *= 2) stages_ |= __shfl_xor_sync(kWholeWarp, stages_, step);
  }

  template <int kStage, class Bits>
  __device__ void run_stage(const Bits& bits) {
    // Smooth inputs often put a whole tile in one stage, which then needs no queue.
    const bool takes_all = stages_ == 1u << kStage;
    if (!takes_all && stages_ >> kStage & 1) queue_starters(kStage);
    const int length = takes_all ? count_ : queued_;
    __syncwarp();
    const auto element_at = [&](int slot) { return takes_all ? slot : memory_.queue[slot]; };
    if constexpr (kStage + 1 < S::kStages) {
      queued_ = 0;  // Those that fail go back to the queue's front, for the next stage.
      NO_UNROLL
      for (int slot = lane_; slot - lane_ < length; slot += kWarp) {
        const int element = slot < length ? element_at(slot) : -1;
        append_if(element >= 0 && !try_once<kStage>(bits, element, 0), element);
      }
    } else {
      uint32_t attempt = 0;
      NO_UNROLL
      for (int slot = lane_, finished = 0; finished < length;) {
        const bool is_done = slot < length && (try_once<kStage>(bits, element_at(slot), attempt) |
                                               (++attempt == kMaxAttempts));
        const unsigned peers = __ballot_sync(kWholeWarp, is_done);
        if (is_done) slot = kWarp + finished + rank_among(peers), attempt = 0;
        finished += __popc(peers);
      }
    }
    __syncwarp();
  }

  __device__ void store(Dtype dtype) const {
    for (int element = lane_; element < count_; element += kWarp) {
      places_.store(first_ + element, S::to_store(memory_.values[0][element], dtype));
    }
  }

 private:
  __device__ int rank_among(unsigned peers) const { return __popc(peers & ((1u << lane_) - 1)); }

  __device__ void read(int element, Inputs& inputs) const {
    UNROLL
    for (int input = 0; input < S::kInputs; ++input) inputs[input] = memory_.values[input][element];
  }

  // For the whole warp.
  __device__ void append_if(bool condition, int element) {
    __syncwarp();
    const unsigned peers = __ballot_sync(kWholeWarp, condition);
    if (condition) memory_.queue[queued_ + rank_among(peers)] = element;
    queued_ += __popc(peers);
  }

  __device__ void queue_starters(int stage) {
    for (int round = 0; round * kWarp < count_; ++round) {
      bool starts = waiting_ >> round & 1;
      if (Inputs inputs; starts) {
        read(round * kWarp + lane_, inputs);
        starts = S::stage_of(inputs) == stage;
      }
      waiting_ ^= uint32_t{starts} << round;
      append_if(starts, round * kWarp + lane_);
    }
  }

  template <int kStage, class Bits>
  __device__ bool try_once(const Bits& shared_bits, int element, uint32_t attempt) {
    Inputs inputs;
    read(element, inputs);
    const auto run = [&](const auto& bits, int64_t index) {
      return S::template run<kStage>(bits, index, attempt, inputs);
    };
    const bool is_done = places_.with_bits(first_ + element, shared_bits, run);
    if (is_done) memory_.values[0][element] = inputs[0];
    return is_done;
  }

  const Places& places_;
  Memory& memory_;
  const int64_t first_;
  const int count_, lane_ = threadIdx.x % kWarp;
  uint32_t stages_ = 0;   // A bit for each stage in which an element starts, and one for bad inputs.
  uint32_t waiting_ = 0;  // A bit for each of this lane's elements that has not been queued.
  int queued_ = 0;
};

template <class S, class Places, class Seeder>
__global__ void __launch_bounds__(kStagedWarps * kWarp, 8)
    staged_tiles(const __grid_constant__ Places places, Ticket ticket, Seeder seeder, int rounds,
                 Dtype dtype) {
  using Tile = StagedTile<S, Places>;
  __shared__ typename Tile::Memory memory[kStagedWarps];
  const auto& bits = claim(ticket, seeder);
  const int warp = threadIdx.x / kWarp;
  const int64_t first = (int64_t{blockIdx.x} * kStagedWarps + warp) * rounds * kWarp;
  if (first >= places.count) return;
  Tile tile(places, memory[warp], first, min(places.count - first, int64_t{rounds * kWarp}));
  tile.load();
  [&]<int... kStage>(std::integer_sequence<int, kStage...>) {
    (tile.template run_stage<kStage>(bits), ...);
  }(std::make_integer_sequence<int, S::kStages>{});
  tile.store(dtype);
}

template <class S, class Places, class Seeder>
void launch_staged(const Places& places, Dtype dtype, const Ticket& ticket, const Seeder& seeder) {
  constexpr int kBlock = kStagedWarps * kWarp;
  const int rounds = items_per_thread(4 * places.count, StagedTile<S, Places>::kMostRounds);
  launch(staged_tiles<S, Places, Seeder>, blocks_for(places.count, rounds * kBlock), kBlock, places,
         ticket, seeder, rounds, dtype);
}

// Value is the working type of the draw's dtype.
template <class S, class Value, class Seeder>
void fill_dense_staged(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  visit_filled_by<Value>(draw.dtype(), [&]<class T>(T) {
    launch_staged<S>(DensePlaces<T, S::kInputs>(draw), draw.dtype(), ticket, seeder);
  });
}

template <class S, class Value, class Seeder>
void fill_staged(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  if (draw.is_dense()) return fill_dense_staged<S, Value>(draw, ticket, seeder);
  launch_staged<S>(GridPlaces<Value>(draw), draw.dtype(), ticket, seeder);
}

}  // namespace paddle_rng::cuda
