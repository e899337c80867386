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

template <bool kIsLoad, class From, class To>
void copy(const From* from, To* to, int64_t count, int64_t step) {
  vectorized([=] { convert_line<kIsLoad>(from, to, count, step); });
}

}  // namespace

template <class Value>
void load(const Line& from, Value* values) {
  visit_loaded<Value>(from.array.dtype, [&]<class T>(T) {
    copy<true>(static_cast<const T*>(from.array.data) + from.first, values, from.count,
               from.stride);
  });
}

template <class Value>
void store(const Line& to, const Value* values) {
  visit_stored<Value>(to.array.dtype, [&]<class T>(T) {
    copy<false>(values, static_cast<T*>(to.array.data) + to.first, to.count, to.stride);
  });
}

template void load(const Line&, float*);
template void load(const Line&, double*);
template void load(const Line&, int64_t*);
template void load(const Line&, uint8_t*);
template void store(const Line&, const float*);
template void store(const Line&, const double*);
template void store(const Line&, const int32_t*);
template void store(const Line&, const int64_t*);
template void store(const Line&, const uint8_t*);
template void store(const Line&, const uint32_t*);
template void store(const Line&, const uint64_t*);

}  // namespace paddle_rng::cpu
