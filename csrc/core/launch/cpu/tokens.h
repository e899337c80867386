// Chooses tokens (see launch/tokens.h). A thread takes whole rows.
#pragma once

#include <atomic>
#include <vector>

#include "core/launch/cpu/batch.h"
#include "core/launch/tokens.h"

namespace paddle_rng::cpu {

// The greatest logit, or NaN if there is one. The integers' maximum vectorises, and the floats'
// would not.
inline float top_of(const float* logits, int64_t length) {
  return vectorized([=] {
    uint32_t top = 0, has_nan = 0;
    for (int64_t i = 0; i < length; ++i) {
      top = math::max(top, rank_of(logits[i]));
      has_nan |= logits[i] != logits[i];
    }
    return has_nan ? NAN : of_rank(top);
  });
}

template <class Bits>
struct TokenRow {
  const float* logits;
  int64_t length;
  Bits bits;

  Survey survey(float floor, const auto& scoring) const {
    constexpr int kBlocks = 256, kTile = kBlocks * kTokensPerBlock;
    Survey survey = {.top = top_of(logits, length)};
    for (int64_t first = 0; first < length; first += kTile) {
      const int count = std::min<int64_t>(kTile, length - first);
      if (floor > -FLT_MAX && top_of(logits + first, count) < floor) continue;
      const int blocks = math::ceil_div(count, kTokensPerBlock);
      alignas(64) int64_t groups[kBlocks];
      alignas(64) uint32_t words[kTile];
      vectorized([&, blocks, first] {
        for (int64_t i = 0; i < blocks; ++i) groups[i] = first / kTokensPerBlock + i;
      });
      fill_blocks(bits, groups, blocks, words);
      vectorized([&] { improve(survey.best, floor, scoring, first, count, words); });
    }
    return survey;
  }

  Masses masses(float floor, float pivot, const auto& weight_of) const {
    return vectorized([=, logits = logits, length = length] {
      uint64_t total = 0, above = 0;
      for (int64_t i = 0; i < length; ++i) {
        const uint32_t weight = weight_of(logits[i]);
        total += weight & -uint32_t(logits[i] >= floor);
        above += weight & -uint32_t(logits[i] > pivot);
      }
      return Masses{total, above};
    });
  }

  // The k-th greatest of the stretches' tops is no more than the row's, so few logits reach it.
  float kth_greatest(int64_t k, float /*top*/ = 0) const {
    const auto kth_of = [k](std::vector<float>& values) {
      std::ranges::nth_element(values, values.begin() + (k - 1), std::greater());
      return values[k - 1];
    };
    const int64_t stretch = std::max<int64_t>(64, length / (4 * k));
    std::vector<float> tops, listed;
    for (int64_t first = 0; first < length; first += stretch) {
      tops.push_back(top_of(logits + first, std::min(stretch, length - first)));
    }
    const float least = k <= std::ssize(tops) ? kth_of(listed = tops) : -INFINITY;
    listed.clear();
    for (int64_t first = 0; first < length; first += stretch) {
      if (tops[first / stretch] < least) continue;
      std::copy_if(logits + first, logits + std::min(first + stretch, length),
                   std::back_inserter(listed), [=](float logit) { return logit >= least; });
    }
    return std::max(kth_of(listed), -FLT_MAX);
  }

 private:
  // Few tokens pass the estimate, so most stretches take one vector loop and nothing else.
  INLINED void improve(Candidate& best, float floor, const auto scoring, int64_t first, int count,
                       const uint32_t* words) const {
    constexpr int kStretch = 64;
    const float* tile = logits + first;
    float bar = best.bar();
    const auto may_win = [&](int i) {
      return (tile[i] >= floor) & (scoring.estimate(tile[i], words[i]) >= bar);
    };
    for (int begin = 0; begin < count; begin += kStretch) {
      const int end = std::min(begin + kStretch, count);
      uint32_t any = 0;
      for (int i = begin; i < end; ++i) any |= may_win(i);
      for (int i = begin; any && i < end; ++i) {
        if (!may_win(i)) continue;
        const Candidate next = scoring.candidate(first + i, tile[i], words[i]);
        if (next.beats(best)) bar = (best = next).bar();
      }
    }
  }
};

// Calls body(offsets, logits) for each row.
void for_each_row(const Draw& draw, const auto& body) {
  const auto [length, stride] = draw.scalars.integer;
  const Array& array = draw.array[kParameter];
  const bool is_direct = array.dtype == Dtype::kFloat32 && stride == 1;
  const int64_t rows_at_a_time = math::ceil_div<int64_t>(kGrain, std::max<int64_t>(length, 1));
  for_each_batch(
      draw, 1, std::min<int64_t>(rows_at_a_time, 64), rows_at_a_time, [&](const Batch& batch) {
        std::vector<float> copy(is_direct ? 0 : length);
        for (Piece piece : batch.pieces) {
          for (int i = 0; i < piece.count; ++i, pass_over(piece, batch.stride, 1)) {
            const Offsets& offset = piece.offset;
            if (!is_direct) load({array, offset[kParameter], length, stride}, copy.data());
            body(offset, is_direct ? static_cast<const float*>(array.data) + offset[kParameter]
                                   : copy.data());
          }
        }
      });
}

// The greatest logit of a row that has no token to choose: NaN or minus infinity. Otherwise zero.
inline float top_of_bad_row(const Draw& draw) {
  std::atomic<float> found = 0;
  for_each_row(draw, [&](const Offsets&, const float* logits) {
    const float top = top_of(logits, draw.scalars.integer[0]);
    if (!(top > -INFINITY)) found = top;
  });
  return found;
}

// For a draw in which top_of_bad_row has found nothing.
template <class S, class Seeder>
void fill_tokens(const Draw& draw, Position position, const Seeder& seeder) {
  for_each_row(draw, [&](const Offsets& offset, const float* logits) {
    double parameters[kMaxParameters] = {};
    for (int p = 1; p < kMaxParameters; ++p) {
      parameters[p] = draw.scalars.real[p];
      if (draw.has(kParameter + p))
        load({draw.array[kParameter + p], offset[kParameter + p], 1}, parameters + p);
    }
    const auto bits = seeder.at(mixed_key(draw, offset, position));
    TokenRow<std::remove_const_t<decltype(bits)>> row = {logits, draw.scalars.integer[0],
                                                         S::row_bits(bits, offset[kIndex])};
    static_cast<int64_t*>(draw.array[kOutput].data)[offset[kOutput]] =
        S::choose(row, S::filters_of(parameters));
  });
}

}  // namespace paddle_rng::cpu
