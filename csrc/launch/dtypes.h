// From a dtype to its C++ type. Operators have checked the dtype by the time these run.
#pragma once

#include <c10/core/ScalarType.h>

#include <type_traits>

namespace paddle_rng {

// Half types are computed in float.
template <class T>
using WorkingType = std::conditional_t<sizeof(T) == 2, float, T>;

template <class Visitor>
void visit_floating(c10::ScalarType dtype, const Visitor& visitor) {
  if (dtype == c10::kDouble) return visitor(double{});
  if (dtype == c10::kHalf) return visitor(c10::Half{});
  if (dtype == c10::kBFloat16) return visitor(c10::BFloat16{});
  visitor(float{});
}

template <class Visitor>
void visit_working(c10::ScalarType dtype, const Visitor& visitor) {
  dtype == c10::kDouble ? visitor(double{}) : visitor(float{});
}

template <class Visitor>
void visit_integer(c10::ScalarType dtype, const Visitor& visitor) {
  dtype == c10::kInt ? visitor(int32_t{}) : visitor(int64_t{});
}

// The dtypes of a permutation.
template <class Visitor>
void visit_index_dtype(c10::ScalarType dtype, const Visitor& visitor) {
  c10::isFloatingType(dtype) ? visit_working(dtype, visitor) : visit_integer(dtype, visitor);
}

// The dtypes that a sampler of Value can fill.
template <class Value, class Visitor>
void visit_filled_by(c10::ScalarType dtype, const Visitor& visitor) {
  if constexpr (std::is_same_v<Value, float>) {
    if (dtype == c10::kHalf) return visitor(c10::Half{});
    if (dtype == c10::kBFloat16) return visitor(c10::BFloat16{});
  }
  visitor(Value{});
}

}  // namespace paddle_rng
