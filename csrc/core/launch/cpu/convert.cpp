#include "core/launch/cpu/convert.h"

#include <algorithm>

#include "core/launch/cpu/isa.h"

namespace paddle_rng::cpu {
namespace {

// `step` is the stride of the array, and kIsLoad says which side that is.
template <bool kIsLoad, class From, class To>
INLINED void convert_line(const From* __restrict from, To* __restrict to, int64_t count,
                          int64_t step) {
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  } else if (!kIsLoad) {
    for (int64_t i = 0; i < count; ++i) to[i * step] = convert<To>(from[i]);
  } else if (step == 0) {
    std::fill_n(to, count, convert<To>(*from));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i * step]);
  }
}

// Whether the pieces are of one length, and each starts one element and as many slots after the
// last.
bool are_side_by_side(const Pieces& pieces) {
  const auto breaks = [&, slots = pieces.all[1].slot - pieces.all[0].slot](const Piece& a,
                                                                           const Piece& b) {
    return b.count != a.count || b.slot - a.slot != slots ||
           b.offset[pieces.operand] != a.offset[pieces.operand] + 1;
  };
  return std::ranges::adjacent_find(pieces.all, breaks) == pieces.all.end();
}

// Calls along(offset, slot, count) for lines within pieces, or else across(offset, slot, count,
// slot_step) for lines that cross them and are contiguous in memory. A short piece gets
// one(offset, slot) for each element.
void for_each_line(const Pieces& pieces, const auto& along, const auto& across, const auto& one) {
  constexpr int kShortest = 8;
  vectorized([&] {
    const Piece& first = pieces.all[0];
    if (pieces.all.size() >= kShortest && pieces.stride > 1 && are_side_by_side(pieces)) {
      for (int i = 0; i < first.count; ++i) {
        across(first.offset[pieces.operand] + i * pieces.stride, first.slot + i, pieces.all.size(),
               pieces.all[1].slot - first.slot);
      }
      return;
    }
    for (const Piece& piece : pieces.all) {
      const int64_t offset = piece.offset[pieces.operand];
      if (piece.count >= kShortest) {
        along(offset, piece.slot, piece.count);
        continue;
      }
      UNROLL
      for (int i = 0; i < kShortest - 1; ++i) {
        if (i >= piece.count) break;
        one(offset + i * pieces.stride, piece.slot + i);
      }
    }
  });
}

}  // namespace

template <class Value>
void load(const Line& from, Value* values) {
  visit_loaded<Value>(from.array.dtype, [&]<class T>(T) {
    vectorized([=] {
      convert_line<true>(static_cast<const T*>(from.array.data) + from.first, values, from.count,
                         from.stride);
    });
  });
}

template <class Value>
void store(const Line& to, const Value* values) {
  visit_stored<Value>(to.array.dtype, [&]<class T>(T) {
    vectorized([=] {
      convert_line<false>(values, static_cast<T*>(to.array.data) + to.first, to.count, to.stride);
    });
  });
}

template <class Value>
void load(const Array& from, const Pieces& pieces, Value* values) {
  visit_loaded<Value>(from.dtype, [&]<class T>(T) {
    const T* const array = static_cast<const T*>(from.data);
    for_each_line(
        pieces,
        [=](int64_t at, int slot, int count) {
          convert_line<true>(array + at, values + slot, count, pieces.stride);
        },
        [=](int64_t at, int slot, int count, int step) {
          convert_line<false>(array + at, values + slot, count, step);
        },
        [=](int64_t at, int slot) { values[slot] = convert<Value>(array[at]); });
  });
}

template <class Value>
void store(const Array& to, const Pieces& pieces, const Value* values) {
  visit_stored<Value>(to.dtype, [&]<class T>(T) {
    T* const array = static_cast<T*>(to.data);
    for_each_line(
        pieces,
        [=](int64_t at, int slot, int count) {
          convert_line<false>(values + slot, array + at, count, pieces.stride);
        },
        [=](int64_t at, int slot, int count, int step) {
          convert_line<true>(values + slot, array + at, count, step);
        },
        [=](int64_t at, int slot) { array[at] = convert<T>(values[slot]); });
  });
}

#define LOADS(Value)                       \
  template void load(const Line&, Value*); \
  template void load(const Array&, const Pieces&, Value*)
#define STORES(Value)                             \
  template void store(const Line&, const Value*); \
  template void store(const Array&, const Pieces&, const Value*)
LOADS(float);
LOADS(double);
LOADS(int64_t);
LOADS(uint8_t);
STORES(float);
STORES(double);
STORES(int32_t);
STORES(int64_t);
STORES(uint8_t);
STORES(uint32_t);
STORES(uint64_t);
#undef LOADS
#undef STORES

}  // namespace paddle_rng::cpu
