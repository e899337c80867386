// multinomial with replacement. The running sum of the whole weights is stored for each stretch of
// eight classes, from the start of its piece, and for each piece. A sample finds its piece, then
// its stretch, and then adds up that stretch again.
#pragma once

#include "core/multinomial/pieces.cuh"

namespace paddle_rng::portable::multinomial {

inline constexpr int kStretch = kInStep;

struct Ends {
  int64_t *of_stretches, *of_pieces;
  int64_t stretches_in_row;
};

// Each lane gets the sum up to its own value, and `total` grows by all of them.
__device__ inline int64_t running_sum(int64_t value, int64_t& total) {
  UNROLL
  for (int step = 1; step < kWarp; step *= 2) {
    const int64_t below = __shfl_up_sync(kWholeWarp, value, step);
    if (threadIdx.x % kWarp >= step) value += below;
  }
  value += total;
  total = __shfl_sync(kWholeWarp, value, kWarp - 1);
  return value;
}

template <class T>
__global__ void __launch_bounds__(cuda::kThreads)
    sum_pieces(const __grid_constant__ Draw draw, Pieces pieces, Shared* shared, Ends ends) {
  const Piece<T> piece(draw, pieces);
  if (!piece.exists()) return;
  const Summary summary = piece.summary_of_row(shared);
  if (pieces.in_row == 1 && piece.lane == 0) shared[piece.row].summary = summary;
  if (!summary.is_good()) return;
  int64_t* const own =
      ends.of_stretches + piece.row * ends.stretches_in_row + piece.first / kStretch;
  int64_t total = 0;
  NO_UNROLL
  for (int done = 0; done < piece.length; done += Pieces::kStep) {
    const int first = done + piece.lane * kStretch;
    T weights[kStretch];
    piece.load(weights, done, piece.lane * kStretch, [](int i) { return i; });
    int64_t sum = 0;
    UNROLL
    for (const WorkingType<T> weight : weights) {
      if (weight > 0) sum += whole_weight(weight, summary.top, pieces.scale);
    }
    sum = running_sum(sum, total);
    if (first < piece.length) own[first / kStretch] = sum;
  }
  if (piece.lane == 0) ends.of_pieces[piece.number] = total;
  if (pieces.in_row == 1 || !piece.finishes_last(shared)) return;
  total = 0;
  for (uint32_t i = piece.lane; i - piece.lane < pieces.in_row; i += kWarp) {
    int64_t* const end = ends.of_pieces + piece.row * pieces.in_row + i;
    const int64_t sum = running_sum(i < pieces.in_row ? __ldcg(end) : 0, total);
    if (i < pieces.in_row) *end = sum;
  }
}

// Returns the first part whose end lies above `place`, and makes `place` relative to its start.
__device__ inline int64_t enter(const int64_t* ends, int64_t count, int64_t& place) {
  int64_t low = 0, high = count - 1;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    ends[middle] > place ? high = middle : low = middle + 1;
  }
  if (low > 0) place -= ends[low - 1];
  return low;
}

template <class T>
__global__ void __launch_bounds__(cuda::kThreads)
    search_ends(const __grid_constant__ Draw draw, Pieces pieces, Ticket ticket, Seeder seeder,
                const Shared* shared, Ends ends) {
  const Bits& claimed = cuda::claim(ticket, seeder);
  const int64_t element = cuda::first_item(), row = element / pieces.samples;
  if (row >= pieces.count) return;
  int64_t& output = static_cast<int64_t*>(draw.array[kOutput].data)[element];
  const Summary summary = shared[row].summary;
  if (!summary.is_good()) return void(output = -1);
  const Offsets offset = draw.grid.locate(element);
  const uint64_t word =
      word_at(cuda::bits_for(draw, offset[kKeys], claimed), draw.index_at(offset));
  const int64_t* const of_pieces = ends.of_pieces + row * pieces.in_row;
  int64_t place = place_of(word, of_pieces[pieces.in_row - 1]);
  const int64_t in_piece = pieces.piece_length / kStretch;
  int64_t stretch = enter(of_pieces, pieces.in_row, place) * in_piece;
  stretch += enter(ends.of_stretches + row * ends.stretches_in_row + stretch,
                   min(in_piece, ends.stretches_in_row - stretch), place);
  const T* weights = static_cast<const T*>(draw.array[kParameter].data) + offset[kParameter];
  int64_t choice = stretch * kStretch;
  for (const int64_t last = min(choice + kStretch, pieces.length) - 1; choice < last; ++choice) {
    place -=
        whole_weight(WorkingType<T>(weights[choice * pieces.stride]), summary.top, pieces.scale);
    if (place < 0) break;
  }
  output = choice;
}

template <class T>
void search(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  const Pieces pieces(draw);
  const int64_t stretches = math::ceil_div<int64_t>(pieces.length, kStretch);
  const cuda::Scratch<Shared> shared(pieces.count);
  const cuda::Scratch<int64_t> sums(pieces.count * (stretches + pieces.in_row));
  const Ends ends = {sums.get(), sums.get() + pieces.count * stretches, stretches};
  summarise<T>(draw, pieces, shared.get());
  cuda::launch(sum_pieces<T>, pieces.blocks(), cuda::kThreads, draw, pieces, shared.get(), ends);
  cuda::launch(search_ends<T>, cuda::blocks_for(pieces.count * pieces.samples), cuda::kThreads,
               draw, pieces, ticket, seeder, shared.get(), ends);
}

}  // namespace paddle_rng::portable::multinomial
