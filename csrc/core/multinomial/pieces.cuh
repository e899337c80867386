// A warp takes one piece of a row of weights. Rows are cut only if they are too few to fill the
// card.
#pragma once

#include "core/launch/cuda/launch.cuh"
#include "core/launch/cuda/ticket.cuh"
#include "core/multinomial/rows.h"
#include "core/portable/for_torch.h"

namespace paddle_rng::portable::multinomial {

using cuda::kWarp;
using cuda::kWholeWarp;

// What the pieces of a row share. It starts as zeros if there are several.
struct Shared {
  Summary summary;
  unsigned finished_pieces;
};

struct Pieces : Rows {
  static constexpr int kStep = 256;  // A piece is a multiple of this.
  int64_t piece_length;
  uint32_t in_row;

  explicit Pieces(const Draw& draw) : Rows(draw) {
    constexpr int64_t kWarpsToFill = 48, kMostInRow = 1024, kShortest = 1024, kLongest = 1 << 24;
    const int64_t wanted = kWarpsToFill * cuda::multiprocessors() / std::max<int64_t>(count, 1);
    const int64_t even = math::ceil_div(length, std::clamp<int64_t>(wanted, 1, kMostInRow));
    piece_length = math::ceil_div<int64_t>(std::clamp(even, kShortest, kLongest), kStep) * kStep;
    in_row = math::ceil_div(length, piece_length);
  }

  unsigned blocks() const { return cuda::blocks_for(count * in_row * kWarp); }
};

inline constexpr int kInStep = Pieces::kStep / kWarp;  // A lane's weights.

__device__ inline void assert_good(const Rows& rows, const Summary& summary) {
  KERNEL_ASSERT(summary.is_good() || !rows.is_for_torch, PADDLE_RNG_TORCHS_WEIGHTS);
}

// T is the weights' dtype.
template <class T>
struct Piece {
  using Weight = WorkingType<T>;

  const Pieces& pieces;
  const int lane = threadIdx.x % kWarp;
  const int64_t number = cuda::first_item() / kWarp;
  const int64_t row = pieces.in_row == 1 ? number : uint32_t(number) / pieces.in_row;
  const int64_t first = (number - row * pieces.in_row) * pieces.piece_length;
  const int length = min(pieces.piece_length, pieces.length - first);
  Offsets start;  // Of the row.
  const T* weights;

  __device__ Piece(const Draw& draw, const Pieces& pieces)
      : pieces(pieces), start(draw.grid.locate(row * pieces.samples)) {
    weights = static_cast<const T*>(draw.array[kParameter].data) + start[kParameter] +
              first * pieces.stride;
  }

  __device__ bool exists() const { return row < pieces.count; }

  // A lane's part of the step from `done`: weight i lies own + place(i) into it. Outside the piece
  // the weights are zero.
  __device__ void load(T (&loaded)[kInStep], int done, int own, auto place) const {
    if (pieces.stride == 1 && done >= 0 && done + Pieces::kStep <= length) {
      const T* from = weights + (done + own);
      UNROLL
      for (int i = 0; i < kInStep; ++i) loaded[i] = from[place(i)];
      return;
    }
    UNROLL
    for (int i = 0; i < kInStep; ++i) {
      const unsigned at = done + own + place(i);
      loaded[i] = at < length ? weights[at * pieces.stride] : T{};
    }
  }

  __device__ Summary own_summary() const {
    Weight top = 0;
    bool is_good = true;
    int positives = 0;
    NO_UNROLL
    for (int done = 0; done < length; done += Pieces::kStep) {
      T loaded[kInStep];
      load(loaded, done, lane, [](int i) { return i * kWarp; });
      UNROLL
      for (const Weight weight : loaded) {
        top = fmax(top, weight);
        is_good &= weight >= 0;
        positives += weight > 0;
      }
    }
    if (!is_good) top = INFINITY;
    UNROLL
    for (int step = 1; step < kWarp; step *= 2) {
      top = fmax(top, __shfl_xor_sync(kWholeWarp, top, step));
      positives += __shfl_xor_sync(kWholeWarp, positives, step);
    }
    return {fabs(double(top)), unsigned(positives)};
  }

  __device__ Summary summary_of_row(const Shared* shared) const {
    const Summary summary = pieces.in_row == 1 ? own_summary() : shared[row].summary;
    assert_good(pieces, summary);
    return summary;
  }

  // Whether the row's other pieces have all called this. Their writes before it can then be read.
  __device__ bool finishes_last(Shared* shared) const {
    __threadfence();
    __syncwarp();
    const bool is_last =
        lane == 0 && atomicAdd(&shared[row].finished_pieces, 1) == pieces.in_row - 1;
    __threadfence();
    return __any_sync(kWholeWarp, is_last);
  }
};

template <class T>
__global__ void __launch_bounds__(cuda::kThreads)
    summarise_pieces(const __grid_constant__ Draw draw, Pieces pieces, Shared* shared) {
  const Piece<T> piece(draw, pieces);
  if (!piece.exists()) return;
  const Summary own = piece.own_summary();
  if (piece.lane != 0) return;
  Summary& all = shared[piece.row].summary;
  // The bits of doubles that are not negative are in their order.
  atomicMax(reinterpret_cast<long long*>(&all.top), __double_as_longlong(own.top));
  atomicAdd(&all.positives, own.positives);
}

// Each row's Shared, with its summary if it has several pieces.
template <class T>
void summarise(const Draw& draw, const Pieces& pieces, Shared* shared) {
  if (pieces.in_row == 1) return;
  cuda::clear(shared, pieces.count);
  cuda::launch(summarise_pieces<T>, pieces.blocks(), cuda::kThreads, draw, pieces, shared);
}

}  // namespace paddle_rng::portable::multinomial
