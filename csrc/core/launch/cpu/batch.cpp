#include "core/launch/cpu/batch.h"

#include <bit>

namespace paddle_rng::cpu {
namespace {

constexpr int kMostPieces = 256;

// A run that crosses the output's memory is cut this short. The next pieces are its neighbours, and
// find its cache lines still there.
constexpr int kCrossingColumns = 64;

// Walks over a grid. Most steps are along its first axis of several elements, and need no division.
class Walker {
 public:
  Walker(const Grid& grid, int64_t element)
      : grid_(grid),
        inner_(*std::find_if(grid.axis, grid.axis + grid.axes - 1,
                             [](const Axis& each) { return each.size > 1; })),
        element_(element) {}

  const Offsets& next() {
    if (left_-- > 0) {
      for (int i = 0; i < kOperands; ++i) offset_[i] += inner_.stride[i];
    } else {
      offset_ = grid_.locate(element_);
      left_ = inner_.size - 1 - element_ % inner_.size;
    }
    ++element_;
    return offset_;
  }

 private:
  const Grid& grid_;
  const Axis& inner_;
  int64_t element_, left_ = 0;
  Offsets offset_;
};

// The part of a run from run_start[kColumn] on. Past the run's end, its count is zero or less.
Piece piece_at(const Runs& runs, const Offsets& run_start, int columns, int group_size) {
  Piece piece = {run_start};
  const int64_t start = piece.offset[kColumn] - (piece.offset[kIndex] & (group_size - 1));
  const int64_t first = std::max<int64_t>(start, 0);
  if (first > 0) pass_over(piece, runs.along.stride, first);
  piece.count = std::min(start + columns, runs.along.size) - first;
  return piece;
}

// How many of the piece's first elements have the same shift.
int evenly_shifted(const Draw& draw, const Piece& piece, int64_t stride) {
  if (stride == 0 || !draw.has(kShifts)) return piece.count;
  const int64_t* shifts = static_cast<int64_t*>(draw.array[kShifts].data) + piece.offset[kShifts];
  int count = 1;
  while (count < piece.count && shifts[count * stride] == *shifts) ++count;
  return count;
}

bool share_a_key(const Draw& draw, const Piece& first, const Piece& second) {
  return first.offset[kKeys] == second.offset[kKeys] ||
         draw.key_at(first.offset[kKeys]) == draw.key_at(second.offset[kKeys]);
}

}  // namespace

void Batch::list_groups(int64_t* groups) const {
  const int shift = std::countr_zero(unsigned(group_size));
  vectorized([&, shift, step = uint64_t(stride[kIndex]), last = UINT64_MAX >> shift] {
    for (const Piece& piece : pieces) {
      const int begin = piece.slot >> shift;
      const int64_t count = ((piece.slot + piece.count - 1) >> shift) + 1 - begin;
      const uint64_t first = uint64_t(piece.offset[kIndex]) >> shift;
      int64_t* const to = groups + begin;
      if (count <= 2) {  // Too short for a vector loop.
        to[0] = first;
        to[count - 1] = (first + (count - 1) * step) & last;
      } else if (step == 1) {
        for (int64_t i = 0; i < count; ++i) to[i] = (first + i) & last;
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
  const int room = most_slots - (draw.has(kShifts) && group_size > 1 ? group_size : 0);
  const int columns = runs.along_axis == 0 ? room : std::min(room, kCrossingColumns);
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
    const auto add = [&](const Piece& source, int length) {
      const uint64_t index = draw.index_at(source.offset);
      const int lead = index & (group_size - 1);
      const int needed = (lead + length + group_size - 1) & -group_size;
      if (count == kMostPieces || slots + needed > most_slots ||
          (count > 0 && !share_a_key(draw, source, pieces[count - 1]))) {
        flush();
      }
      Piece& piece = pieces[count++] = {source.offset, slots + lead, length};
      piece.offset[kIndex] = index;
      slots += needed;
    };
    for (Walker walker(runs.starts, part); part < end; ++part) {
      Piece rest = piece_at(runs, walker.next(), columns, group_size);
      while (rest.count > 0) {
        const int length = evenly_shifted(draw, rest, runs.along.stride[kShifts]);
        add(rest, length);
        if ((rest.count -= length) > 0) pass_over(rest, runs.along.stride, length);
      }
    }
    flush();
  });
}

}  // namespace paddle_rng::cpu
