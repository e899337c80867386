// Poisson by the estimates of estimates.cuh. A warp holds a tile of rates in shared memory, and
// sorts them by method. Among the rejections, a lane whose element is done takes the next.
#include "core/distributions/poisson.h"
#include "core/portable/on_cuda.cuh"

namespace paddle_rng::portable {
namespace {

using cuda::kWarp;
using cuda::kWholeWarp;

// A round is an element for each lane. The last few rejections take as long in any tile, so it has
// all the memory that leaves room for 32 warps.
constexpr int kPoissonWarps = 4, kMostRounds = 32;

struct PoissonTile {
  float values[kMostRounds * kWarp];    // Each rate becomes its count.
  uint16_t queue[kMostRounds * kWarp];  // The searches from the front, the others from the back.
};

// The count by the definition, or kRejected. A bad rate gives NaN.
template <int kStage>
__device__ __noinline__ float exact_count(uint64_t first, uint64_t second, float rate) {
  if (!accepts<Poisson>(Dtype::kFloat32, &rate)) return NAN;
  const uint64_t words[] = {first, second};
  double value = rate;
  return Poisson::Stages::run<kStage>(words, &value) ? value : estimate::kRejected;
}

__device__ __noinline__ estimate::Proposed exact_proposal(uint64_t first, float rate) {
  const PoissonProposal proposal(first, 0, rate);
  return {float(proposal.count()), float(proposal.excess())};
}

__device__ float count_by_search(const Block& block, float rate) {
  const float count = estimate::search(block.word[1], rate);
  if (count != estimate::kUnsure) return count;
  return exact_count<Poisson::Stages::kFullSearch>(block.low(), 0, rate);
}

__device__ float count_of_attempt(const Block& block, float rate) {
  const estimate::Hat hat(block.word[1], rate);
  estimate::Proposed proposed;
  if (!hat.propose(proposed)) proposed = exact_proposal(block.low(), rate);
  const float v = estimate::unit_of(block.word[3]);
  const int verdict = hat.verdict(proposed, v);
  if (verdict > 0) return proposed.count;
  if (verdict < 0 && !hat.may_pass_squeeze(v)) return estimate::kRejected;
  return exact_count<Poisson::Stages::kTest>(block.low(), block.high(), rate);
}

__device__ int rank_among(unsigned lanes) {
  return __popc(lanes & ((1u << threadIdx.x % kWarp) - 1));
}

// Returns the number of searches. Past the draw's end, the last rate is repeated.
template <class T>
__device__ int load_and_queue(const T* rates, int count, int rounds, PoissonTile& tile) {
  constexpr int kAtOnce = 4;
  const int lane = threadIdx.x % kWarp;
  int searches = 0;
  NO_UNROLL
  for (int first = lane; first < rounds * kWarp; first += kAtOnce * kWarp) {
    T loaded[kAtOnce];
    UNROLL
    for (int i = 0; i < kAtOnce; ++i) loaded[i] = rates[min(first + i * kWarp, count - 1)];
    UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const int element = first + i * kWarp;
      const bool is_search = !((tile.values[element] = loaded[i]) >= 10);
      const unsigned lanes = __ballot_sync(kWholeWarp, is_search);
      const int searches_before = searches + rank_among(lanes);
      if (element < rounds * kWarp) {
        tile.queue[is_search ? searches_before : rounds * kWarp - 1 - element + searches_before] =
            element;
      }
      if (element - lane < rounds * kWarp) searches += __popc(lanes);
    }
  }
  return searches;
}

template <class T>
__global__ void __launch_bounds__(kPoissonWarps* kWarp, 8)
    poisson_tiles(Arrays arrays, uint64_t first_index, Ticket ticket, Seeder seeder, int rounds) {
  __shared__ PoissonTile tiles[kPoissonWarps];
  const Bits bits = cuda::claim(ticket, seeder);
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, size = rounds * kWarp;
  const int64_t first = (int64_t{blockIdx.x} * kPoissonWarps + warp) * size;
  if (first >= arrays.count) return;
  const int count = min(arrays.count - first, int64_t{size});
  PoissonTile& tile = *cuda::in_a_register(tiles + warp);
  const int searches =
      load_and_queue(static_cast<const T*>(arrays.input) + first, count, rounds, tile);
  first_index += first;
  __syncwarp();
  NO_UNROLL
  for (int slot = lane; slot < searches; slot += kWarp) {
    const unsigned element = tile.queue[slot];
    tile.values[element] = count_by_search(bits.at(first_index + element), tile.values[element]);
  }
  uint32_t attempt = 0;
  NO_UNROLL
  for (int finished = searches, slot = searches + lane; finished < size;) {
    bool is_done = false;
    if (slot < size) {
      const unsigned element = tile.queue[slot];
      const float drawn =
          count_of_attempt(bits.at(first_index + element, attempt), tile.values[element]);
      if (drawn != estimate::kRejected) tile.values[element] = drawn;
      is_done = (drawn != estimate::kRejected) | (++attempt == kMaxAttempts);
    }
    const unsigned lanes = __ballot_sync(kWholeWarp, is_done);
    if (is_done) slot = finished + kWarp + rank_among(lanes), attempt = 0;
    finished += __popc(lanes);
  }
  __syncwarp();
  T* const counts = static_cast<T*>(arrays.output) + first;
  for (int element = lane; element < count; element += kWarp)
    counts[element] = T(tile.values[element]);
}

}  // namespace

void dense_poisson_on_cuda(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  constexpr int kBlock = kPoissonWarps * kWarp;
  const Arrays arrays = draw.dense();
  const int rounds = cuda::items_per_thread(4 * arrays.count, kMostRounds);
  visit_filled_by<float>(arrays.dtype, [&]<class T>(T) {
    cuda::launch(poisson_tiles<T>, cuda::blocks_for(arrays.count, rounds * kBlock), kBlock, arrays,
                 draw.grid.first_index, ticket, seeder, rounds);
  });
}

}  // namespace paddle_rng::portable
