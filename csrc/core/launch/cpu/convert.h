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

}  // namespace paddle_rng::cpu
