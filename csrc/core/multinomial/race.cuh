// multinomial without replacement. One float32 comparison rules out nearly every class, and only
// the others get the definition's float64 speed.
#pragma once

#include "core/multinomial/pieces.cuh"

namespace paddle_rng::portable::multinomial {

// The share of a class that is out of the race. It is below all others, as a float and as an int.
inline constexpr float kOut = -0x1p-126f;

// An exponential is at least its uniform, and that at least the word's high half over 2^32. So a
// speed is at most weight / top * scale * 2^32 / high. A class is ruled out if that falls short of
// the slowest leader by a factor of 1 - 2^-12, and the six roundings here add up to less than
// 2^-20.
template <class Weight>
class Screen {
 public:
  __device__ Screen(const Rows& rows, const Summary& summary)
      : inverse_top_(1 / Weight(summary.top)),
        per_speed_(0x1.ffep-33 / rows.scale),
        of_zero_(rows.is_for_torch && summary.positives < rows.samples ? 0 : kOut) {}

  // A bar that is almost zero might meet products that have underflowed.
  __device__ void raise_to(double speed) {
    const float bar = speed * per_speed_;
    bar_ = bar < 0x1p-100f ? 0 : bar;
  }

  // The weight over the greatest, or kOut for a class that does not race.
  __device__ float share_of(Weight weight) const {
    return weight > 0 ? float(weight * inverse_top_) : of_zero_;
  }

  __device__ bool passes(float share, float high) const { return share >= bar_ * high; }

 private:
  const Weight inverse_top_;
  const double per_speed_;
  const float of_zero_;
  float bar_ = 0;
};

// Lane i holds the entrant of rank i.
struct Leaders {
  const int count;
  Entrant own, last;

  // Each lane offers one.
  __device__ void offer(Entrant entrant) {
    const int lane = threadIdx.x % kWarp;
    const auto from_lane = [](const Entrant& each, int lane) {
      return Entrant{__shfl_sync(kWholeWarp, each.speed, lane),
                     __shfl_sync(kWholeWarp, each.choice, lane)};
    };
    while (const unsigned lanes = __ballot_sync(kWholeWarp, entrant.beats(last))) {
      const Entrant next = from_lane(entrant, __ffs(lanes) - 1), above = from_lane(own, lane - 1);
      if (lane == __ffs(lanes) - 1) entrant = {};
      if (next.beats(own)) own = lane > 0 && next.beats(above) ? above : next;
      last = from_lane(own, count - 1);
    }
  }
};

template <class T>
__device__ void race_piece(const Piece<T>& piece, const Summary& summary, const Bits& bits,
                           uint64_t first_index, Leaders& leaders) {
  Screen<WorkingType<T>> screen(piece.pieces, summary);
  // A lane has both classes of each of its blocks.
  const auto place = [](auto i) { return i / 2 * 2 * kWarp + i % 2; };
  uint64_t block_index = first_index / 2 + piece.lane;
  NO_UNROLL
  for (int done = -(first_index % 2); done < piece.length; done += Pieces::kStep) {
    T weights[kInStep];
    float shares[kInStep], highs[kInStep];
    piece.load(weights, done, 2 * piece.lane, place);
    UNROLL
    for (int i = 0; i < kInStep; i += 2, block_index += kWarp) {
      const Block block = bits.at(block_index);
      highs[i] = block.word[1], highs[i + 1] = block.word[3];
    }
    UNROLL
    for (int i = 0; i < kInStep; ++i) shares[i] = screen.share_of(weights[i]);
    const auto any_passes = [&] {
      bool any = false;
      UNROLL
      for (int i = 0; i < kInStep; ++i) any |= screen.passes(shares[i], highs[i]);
      return __any_sync(kWholeWarp, any);
    };
    // Each lane offers its likeliest class first, which raises the bar for the others.
    NO_UNROLL
    while (any_passes()) {
      int likeliest = INT32_MIN;  // A float's bits are roughly its logarithm. The last bits are i.
      UNROLL
      for (int i = 0; i < kInStep; ++i) {
        const int promise = (__float_as_int(shares[i]) >> 1) - (__float_as_int(highs[i]) >> 1);
        likeliest = max(likeliest, promise & -kInStep | i);
      }
      const int chosen = likeliest & (kInStep - 1);
      bool races = false;
      UNROLL
      for (int i = 0; i < kInStep; ++i) {
        if (i == chosen) races = shares[i] != kOut, shares[i] = kOut;
      }
      const unsigned at = done + 2 * piece.lane + place(unsigned(chosen));
      Entrant entrant;
      if (races && at < piece.length) {
        const WorkingType<T> weight = piece.weights[at * piece.pieces.stride];
        entrant = {
            speed_of(weight, summary.top, piece.pieces.scale, word_at(bits, first_index + at)),
            piece.first + at};
      }
      leaders.offer(entrant);
      screen.raise_to(leaders.last.speed);
    }
  }
}

// `lists` has room for the leaders of every piece, if rows have several.
template <class T>
__global__ void __launch_bounds__(cuda::kThreads, 3)
    race_pieces(const __grid_constant__ Draw draw, Pieces pieces, Ticket ticket, Seeder seeder,
                Shared* shared, Entrant* lists) {
  const Bits& claimed = cuda::claim(ticket, seeder);
  const Piece<T> piece(draw, pieces);
  if (!piece.exists()) return;
  const Summary summary = piece.summary_of_row(shared);
  const int samples = pieces.samples;
  Leaders leaders = {samples};
  if (summary.is_good()) {
    race_piece(piece, summary, cuda::bits_for(draw, piece.start[kKeys], claimed),
               draw.index_at(piece.start) + piece.first, leaders);
  }
  if (pieces.in_row > 1) {
    if (piece.lane < samples) lists[piece.number * samples + piece.lane] = leaders.own;
    if (!piece.finishes_last(shared)) return;
    leaders.own = leaders.last = {};
    // The best of each list come first, so that few of the others get in.
    for (int rank = 0; rank < samples; ++rank) {
      bool may_get_in = false;
      for (uint32_t done = 0; done < pieces.in_row; done += kWarp) {
        Entrant entrant;
        if (done + piece.lane < pieces.in_row) {
          const Entrant* listed =
              lists + (piece.row * pieces.in_row + done + piece.lane) * samples + rank;
          entrant = {__ldcg(&listed->speed), __ldcg(&listed->choice)};
        }
        may_get_in |= entrant.beats(leaders.last);
        leaders.offer(entrant);
      }
      if (!__any_sync(kWholeWarp, may_get_in)) break;
    }
  }
  if (piece.lane >= samples) return;
  static_cast<int64_t*>(draw.array[kOutput].data)[piece.row * samples + piece.lane] =
      leaders.own.choice;
}

// For many short rows, as of a policy's actions. A thread takes a row, and runs its race again for
// each sample.
template <class T>
__global__ void __launch_bounds__(cuda::kThreads)
    race_short_rows(const __grid_constant__ Draw draw, Rows rows, Ticket ticket, Seeder seeder) {
  using Weight = WorkingType<T>;
  const Bits& claimed = cuda::claim(ticket, seeder);
  const int64_t row = cuda::first_item();
  if (row >= rows.count) return;
  const Offsets start = draw.grid.locate(row * rows.samples);
  const T* weights = static_cast<const T*>(draw.array[kParameter].data) + start[kParameter];
  Weight top = 0;
  unsigned positives = 0;
  for (int i = 0; i < rows.length; ++i) {
    const Weight weight = weights[i * rows.stride];
    top = weight >= 0 ? fmax(top, weight) : INFINITY;
    positives += weight > 0;
  }
  const Summary summary = {top, positives};
  assert_good(rows, summary);
  const Bits bits = cuda::bits_for(draw, start[kKeys], claimed);
  const uint64_t first_index = draw.index_at(start);
  int64_t* const output = static_cast<int64_t*>(draw.array[kOutput].data) + row * rows.samples;
  Entrant chosen = {INFINITY};
  NO_UNROLL
  for (int rank = 0; rank < rows.samples; ++rank) {
    Screen<Weight> screen(rows, summary);
    Entrant best;
    Block block;
    NO_UNROLL
    for (int i = 0; i < int(rows.length) && summary.is_good(); ++i) {
      const uint64_t index = first_index + i;
      if (i == 0 || index % 2 == 0) block = bits.at(index / 2);
      const uint64_t word = index % 2 ? block.high() : block.low();
      const Weight weight = weights[i * rows.stride];
      if (!screen.passes(screen.share_of(weight), uint32_t(word >> 32))) continue;
      const Entrant next = {speed_of(weight, top, rows.scale, word), i};
      if (next.beats(best) && chosen.beats(next)) screen.raise_to((best = next).speed);
    }
    output[rank] = (chosen = best).choice;
  }
}

template <class T>
void race(const Draw& draw, const Ticket& ticket, const Seeder& seeder) {
  const Pieces pieces(draw);
  if (pieces.samples * pieces.length <= std::min<int64_t>(kWarp * 2, pieces.count / 256)) {
    return cuda::launch(race_short_rows<T>, cuda::blocks_for(pieces.count), cuda::kThreads, draw,
                        Rows(pieces), ticket, seeder);
  }
  const int64_t cut_rows = pieces.in_row > 1 ? pieces.count : 0;
  const cuda::Scratch<Shared> shared(cut_rows);
  const cuda::Scratch<Entrant> lists(cut_rows * pieces.in_row * pieces.samples);
  summarise<T>(draw, pieces, shared.get());
  cuda::launch(race_pieces<T>, pieces.blocks(), cuda::kThreads, draw, pieces, ticket, seeder,
               shared.get(), lists.get());
}

}  // namespace paddle_rng::portable::multinomial
