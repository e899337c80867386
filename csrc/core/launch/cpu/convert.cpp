#include "core/launch/cpu/convert.h"

#include <algorithm>

#include "core/launch/cpu/isa.h"

namespace paddle_rng::cpu {
namespace {

// One side is contiguous, and the other has the stride `step`.
template <bool kSourceSteps, class From, class To>
INLINED void convert_line(const From* __restrict from, To* __restrict to, int64_t count,
                          int64_t step) {
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  } else if (!kSourceSteps) {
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

// `from` is the array and `to` the tile if kIsLoad, and otherwise the other way round. Pieces that
// lie side by side go by the lines that cross them, which are contiguous in the array.
template <bool kIsLoad, class From, class To>
void convert_pieces(const From* from, To* to, const Pieces& given) {
  constexpr int kShortest = 8;  // Fewer elements do not repay a vector loop.
  vectorized([from, to, pieces = given] {
    const auto source = [=](int64_t at, int slot) { return from + (kIsLoad ? at : slot); };
    const auto target = [=](int64_t at, int slot) { return to + (kIsLoad ? slot : at); };
    const Piece& first = pieces.all[0];
    if (pieces.all.size() >= kShortest && pieces.stride > 1 && are_side_by_side(pieces)) {
      const int count = pieces.all.size(), slot_step = pieces.all[1].slot - first.slot;
      for (int i = 0; i < first.count; ++i) {
        const int64_t at = first.offset[pieces.operand] + i * pieces.stride;
        const int slot = first.slot + i;
        convert_line<!kIsLoad>(source(at, slot), target(at, slot), count, slot_step);
      }
      return;
    }
    for (const Piece& piece : pieces.all) {
      const int64_t start = piece.offset[pieces.operand];
      if (piece.count >= kShortest) {
        convert_line<kIsLoad>(source(start, piece.slot), target(start, piece.slot), piece.count,
                              pieces.stride);
        continue;
      }
      UNROLL
      for (int i = 0; i < kShortest - 1; ++i) {
        if (i >= piece.count) break;
        const int64_t at = start + i * pieces.stride;
        *target(at, piece.slot + i) = convert<To>(*source(at, piece.slot + i));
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
    convert_pieces<true>(static_cast<const T*>(from.data), values, pieces);
  });
}

template <class Value>
void store(const Array& to, const Pieces& pieces, const Value* values) {
  visit_stored<Value>(to.dtype, [&]<class T>(T) {
    convert_pieces<false>(values, static_cast<T*>(to.data), pieces);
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
