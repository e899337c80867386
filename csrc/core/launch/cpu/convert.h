// Between an array and a tile of working values. Samplers are thus compiled once for each working
// type, not for each dtype.
#pragma once

#include <climits>

#include "core/launch/draw.h"

namespace paddle_rng::cpu {

// `count` elements of an array, `stride` apart.
struct Line {
  Array array;
  int64_t first, count, stride = 1;
};

template <class Value>
void load(const Line& from, Value* values);

template <class Value>
void store(const Line& to, const Value* values);

// Part of a run. Its values lie in the tile from `slot` on.
struct Piece {
  Offsets offset;
  int slot, count;
};

// Where some pieces lie in one operand.
struct Pieces {
  std::span<const Piece> all;
  int operand;
  int64_t stride;
};

template <class Value>
void load(const Array& from, const Pieces& pieces, Value* values);

template <class Value>
void store(const Array& to, const Pieces& pieces, const Value* values);

// Brings a line of an array into the L2 cache ahead of its use, if it is contiguous. It may reach
// past the array, since a prefetch never faults.
class Prefetcher {
 public:
  Prefetcher() = default;

  explicit Prefetcher(const Line& line)
      : next_(reinterpret_cast<uintptr_t>(line.array.data) +
              line.first * size_of(line.array.dtype)),
        bytes_left_(line.stride == 1 ? line.count * size_of(line.array.dtype) : 0) {}

  // A core has about 16 cache lines in flight. Asking for more at once makes it wait.
  void fetch(int lines = INT_MAX) {
    for (; lines > 0 && bytes_left_ >= kLine; --lines, next_ += kLine, bytes_left_ -= kLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(next_), /*write=*/0, /*locality=*/2);
    }
  }

 private:
  static constexpr int kLine = 64;
  uintptr_t next_ = 0;
  int64_t bytes_left_ = 0;
};

}  // namespace paddle_rng::cpu
