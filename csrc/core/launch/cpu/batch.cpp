#include "core/launch/cpu/batch.h"

#include <bit>

#include "core/launch/cpu/isa.h"
#include "core/launch/cpu/threads.h"

namespace paddle_rng::cpu {
namespace {

constexpr int kMostPieces = 256;

// A run that crosses the output's memory is cut this short. The next pieces are its neighbours, and
// find its cache lines still there.
constexpr int kCrossingColumns = 64;

// Its count may be zero or less, at the end of a run.
Piece piece_at(const Runs& runs, int64_t part, int columns, int group_size) {
  Piece piece = {runs.starts.locate(part)};
  const int64_t start = piece.offset[kColumn] - (piece.offset[kIndex] & (group_size - 1));
  const int64_t first = std::max<int64_t>(start, 0);
  for (int operand = 0; operand <= kIndex; ++operand) {
    piece.offset[operand] += first * runs.along.stride[operand];
  }
  piece.slot = first - start;
  piece.count = std::min(start + columns, runs.along.size) - first;
  return piece;
}

}  // namespace

void Batch::list_groups(int64_t* groups) const {
  const int shift = std::countr_zero(unsigned(group_size));
  vectorized([&, shift, step = stride[kIndex]] {
    for (const Piece& piece : pieces) {
      const int begin = piece.slot >> shift;
      const int64_t count = ((piece.slot + piece.count - 1) >> shift) + 1 - begin;
      const int64_t first = piece.offset[kIndex] >> shift;
      int64_t* const to = groups + begin;
      if (step == 1) {
        for (int64_t i = 0; i < count; ++i) to[i] = first + i;
      } else {
        for (int64_t i = 0; i < count; ++i) to[i] = first + i * step;
      }
    }
  });
}

void for_each_batch(const Draw& draw, int group_size, int most_slots, int64_t grain,
                    FunctionRef<void(const Batch&)> body) {
  Runs runs(draw.grid, group_size);
  if (runs.columns == 0) return;
  const int columns = runs.along_axis == 0 ? most_slots : std::min(most_slots, kCrossingColumns);
  runs.cut(math::ceil_div<int64_t>(runs.columns, columns), columns);
  const int64_t parts_at_a_time = grain / std::min<int64_t>(columns, runs.columns);

  in_parallel(runs.starts.count(), parts_at_a_time, [&](int64_t part, int64_t end) {
    Piece pieces[kMostPieces];
    size_t count = 0;
    int slots = 0;
    const auto flush = [&] {
      if (count > 0) body({draw, runs.along.stride, group_size, {pieces, count}, slots});
      count = slots = 0;
    };
    for (; part < end; ++part) {
      Piece piece = piece_at(runs, part, columns, group_size);
      if (piece.count <= 0) continue;
      const int needed = (piece.slot + piece.count + group_size - 1) & -group_size;
      if (count == kMostPieces || slots + needed > most_slots ||
          (count > 0 && piece.offset[kKeys] != pieces[0].offset[kKeys])) {
        flush();
      }
      piece.slot += slots;
      pieces[count++] = piece;
      slots += needed;
    }
    flush();
  });
}

}  // namespace paddle_rng::cpu
