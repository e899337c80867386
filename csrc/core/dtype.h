// The element types. Each visit_* function calls visitor(T{}) with the C++ type T for a dtype, and
// does not check that the dtype is one of those that it covers.
#pragma once

#include <initializer_list>

#include "core/math/half.h"

namespace paddle_rng {

enum class Dtype : uint8_t {
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
};

struct DtypeTraits {
  const char* name;
  int size;
  int64_t least, greatest;  // It holds every integer between these.
};

HOST_DEVICE DtypeTraits traits_of(Dtype dtype) {
  static constexpr DtypeTraits kAll[] = {
      {"torch.float16", 2, -2048, 2048},
      {"torch.bfloat16", 2, -256, 256},
      {"torch.float32", 4, -(1 << 24), 1 << 24},
      {"torch.float64", 8, -(1LL << 53), 1LL << 53},
      {"torch.bool", 1, 0, 1},
      {"torch.int8", 1, INT8_MIN, INT8_MAX},
      {"torch.int16", 2, INT16_MIN, INT16_MAX},
      {"torch.int32", 4, INT32_MIN, INT32_MAX},
      {"torch.int64", 8, INT64_MIN, INT64_MAX},
      {"torch.uint8", 1, 0, UINT8_MAX},
      {"torch.uint16", 2, 0, UINT16_MAX},
      {"torch.uint32", 4, 0, UINT32_MAX},
      {"torch.uint64", 8, 0, INT64_MAX},
  };
  return kAll[int(dtype)];
}

inline const char* name_of(Dtype dtype) { return traits_of(dtype).name; }
inline int size_of(Dtype dtype) { return traits_of(dtype).size; }

class DtypeSet {
 public:
  constexpr DtypeSet(std::initializer_list<Dtype> dtypes) {
    for (const Dtype dtype : dtypes) members_ |= 1 << int(dtype);
  }
  constexpr bool has(Dtype dtype) const { return members_ >> int(dtype) & 1; }
  constexpr DtypeSet without(DtypeSet others) const {
    others.members_ = members_ & ~others.members_;
    return others;
  }
  static constexpr DtypeSet all() {
    DtypeSet every = {};
    every.members_ = ~0u;
    return every;
  }

 private:
  uint32_t members_ = 0;
};

inline constexpr DtypeSet kFloating = {Dtype::kFloat16, Dtype::kBFloat16, Dtype::kFloat32,
                                       Dtype::kFloat64};

// Half types are computed in float.
template <class T>
using WorkingType = std::conditional_t<kIsHalf<T>, float, T>;

// Whether memory of `dtype` is an array of T.
template <class T>
bool is_array_of(Dtype dtype) {
  return size_of(dtype) == sizeof(T) && kFloating.has(dtype) == std::is_floating_point_v<T>;
}

CALLS_EITHER_SIDE template <class Visitor>
HOST_DEVICE void visit_floating(Dtype dtype, const Visitor& visitor) {
  if (dtype == Dtype::kFloat64) return visitor(double{});
  if (dtype == Dtype::kFloat16) return visitor(Float16{});
  if (dtype == Dtype::kBFloat16) return visitor(BFloat16{});
  visitor(float{});
}

void visit_working(Dtype dtype, const auto& visitor) {
  dtype == Dtype::kFloat64 ? visitor(double{}) : visitor(float{});
}

// Integers of any dtype but int32 are made as int64.
void visit_integer(Dtype dtype, const auto& visitor) {
  dtype == Dtype::kInt32 ? visitor(int32_t{}) : visitor(int64_t{});
}

// The dtypes that permutations are written in: int32, int64, float32 and float64.
void visit_index_dtype(Dtype dtype, const auto& visitor) {
  kFloating.has(dtype) ? visit_working(dtype, visitor) : visit_integer(dtype, visitor);
}

// The dtypes whose working type is Value.
CALLS_EITHER_SIDE template <class Value, class Visitor>
HOST_DEVICE void visit_filled_by(Dtype dtype, const Visitor& visitor) {
  if constexpr (std::is_same_v<Value, float>) {
    if (dtype == Dtype::kFloat16) return visitor(Float16{});
    if (dtype == Dtype::kBFloat16) return visitor(BFloat16{});
  }
  visitor(Value{});
}

// The dtypes that a Value can be stored in. An unsigned dtype is written as the signed one of its
// size.
CALLS_EITHER_SIDE template <class Value, class Visitor>
HOST_DEVICE void visit_stored(Dtype dtype, const Visitor& visitor) {
  using enum Dtype;
  if constexpr (std::is_unsigned_v<Value>) {
    visitor(uint8_t{});  // A mask.
  } else if constexpr (std::is_same_v<Value, int64_t>) {
    if (dtype == kInt64 || dtype == kUInt64) return visitor(int64_t{});
    if (dtype == kInt32 || dtype == kUInt32) return visitor(int32_t{});
    if (dtype == kInt16 || dtype == kUInt16) return visitor(int16_t{});
    if (dtype == kInt8 || dtype == kUInt8) return visitor(int8_t{});
    if (dtype == kBool) return visitor(bool{});
    visit_floating(dtype, visitor);
  } else if constexpr (std::is_same_v<Value, double>) {
    visit_floating(dtype, visitor);
  } else {
    visit_filled_by<Value>(dtype, visitor);
  }
}

// The dtypes that a Value can be loaded from. An unsigned Value is a byte of a mask.
CALLS_EITHER_SIDE template <class Value, class Visitor>
HOST_DEVICE void visit_loaded(Dtype dtype, const Visitor& visitor) {
  if constexpr (std::is_floating_point_v<Value>) {
    visit_floating(dtype, visitor);
  } else {
    visitor(std::conditional_t<std::is_unsigned_v<Value>, uint8_t, Value>{});
  }
}

// Half types convert through float.
template <class To, class From>
HOST_DEVICE To convert(From from) {
  return To(WorkingType<To>(WorkingType<From>(from)));
}

}  // namespace paddle_rng
