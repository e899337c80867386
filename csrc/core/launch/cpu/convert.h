// Between an array and a tile of working values. Samplers are thus compiled once for each working
// type, not for each dtype.
#pragma once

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

}  // namespace paddle_rng::cpu
