#include "launch/cpu/convert.h"

#include <algorithm>
#include <mutex>

#include "launch/cpu/isa.h"
#include "launch/cpu/threads.h"
#include "launch/dtypes.h"
#include "math/rounding.h"

namespace paddle_rng::cpu {
namespace {

template <class From, class To>
void convert(const From* from, int64_t count, To* to) {
  if constexpr (std::is_same_v<From, To>) {
    std::copy_n(from, count, to);
  } else {
    vectorized([=] {
      for (int64_t i = 0; i < count; ++i) to[i] = To(WorkingType<To>(WorkingType<From>(from[i])));
    });
  }
}

// Permutations are made as int64, whatever their dtype.
template <class Value, class Visitor>
void visit_stored(c10::ScalarType dtype, const Visitor& visitor) {
  if constexpr (std::is_floating_point_v<Value>) {
    visit_floating(dtype, visitor);
  } else if constexpr (std::is_same_v<Value, int64_t>) {
    visit_index_dtype(dtype, visitor);
  } else {
    visitor(Value{});
  }
}

std::optional<double> find_input(const Arrays& arrays, double low, double high, bool within) {
  std::optional<double> found;
  std::mutex found_mutex;
  visit_floating(arrays.dtype, [&]<class T>(T) {
    const T* input = static_cast<const T*>(arrays.input);
    using Value = WorkingType<T>;
    const Value least = math::rounded_up(low, arrays.dtype),
                greatest = math::rounded_down(high, arrays.dtype);
    const auto wanted = [=](Value x) { return ((x >= least) & (x <= greatest)) == within; };
    in_parallel(arrays.count, 4 * kGrain, [&](int64_t begin, int64_t end) {
      // A loop with no early exit vectorises.
      const bool any = vectorized([=] {
        math::BitsOf<Value> seen = 0;
        for (int64_t i = begin; i < end; ++i) seen |= wanted(input[i]);
        return seen != 0;
      });
      if (!any) return;
      const std::lock_guard lock(found_mutex);
      found = double(*std::find_if(input + begin, input + end, wanted));
    });
  });
  return found;
}

}  // namespace

template <class Value>
void load(const Arrays& arrays, int64_t first, int64_t count, Value* values) {
  visit_floating(arrays.dtype, [&]<class T>(T) {
    convert(static_cast<const T*>(arrays.input) + first, count, values);
  });
}

template <class Value>
void store(const Arrays& arrays, int64_t first, int64_t count, const Value* values) {
  visit_stored<Value>(arrays.dtype, [&]<class T>(T) {
    convert(values, count, static_cast<T*>(arrays.output) + first);
  });
}

template void load(const Arrays&, int64_t, int64_t, float*);
template void load(const Arrays&, int64_t, int64_t, double*);
template void store(const Arrays&, int64_t, int64_t, const float*);
template void store(const Arrays&, int64_t, int64_t, const double*);
template void store(const Arrays&, int64_t, int64_t, const uint8_t*);
template void store(const Arrays&, int64_t, int64_t, const int32_t*);
template void store(const Arrays&, int64_t, int64_t, const int64_t*);

std::optional<double> input_outside(const Arrays& arrays, double low, double high) {
  return find_input(arrays, low, high, false);
}

std::optional<double> input_within(const Arrays& arrays, double low, double high) {
  return find_input(arrays, low, high, true);
}

}  // namespace paddle_rng::cpu
