// For kernels that take elements one at a time, by number: each one's parameters, bits, logical
// index and place in the output.
#pragma once

#include "core/launch/cuda/ticket.cuh"

namespace paddle_rng::cuda {

template <class T, int kInputs>
struct DensePlaces {
  using Value = WorkingType<T>;

  int64_t count, first_index;
  T* output;
  const T* inputs[kInputs];

  explicit DensePlaces(const Draw& draw)
      : count(draw.grid.count()),
        first_index(draw.grid.first_index),
        output(static_cast<T*>(draw.array[kOutput].data)) {
    for (int i = 0; i < kInputs; ++i) inputs[i] = static_cast<T*>(draw.array[kParameter + i].data);
  }

  __device__ void load(int64_t element, Value (&values)[kInputs]) const {
    UNROLL
    for (int i = 0; i < kInputs; ++i) values[i] = inputs[i][element];
  }

  // Returns use(bits, index).
  __device__ auto with_bits(int64_t element, const auto& bits, auto use) const {
    return use(bits, first_index + element);
  }

  __device__ void store(int64_t element, Value value) const { output[element] = T(value); }
};

template <class ValueType>
struct GridPlaces {
  using Value = ValueType;

  int64_t count;
  Draw draw;

  explicit GridPlaces(const Draw& draw) : count(draw.grid.count()), draw(draw) {}

  template <class Parameter>
  __device__ Parameter parameter(int i, const Offsets& offset) const {
    const Array& array = draw.array[kParameter + i];
    Parameter value = draw.scalars.get<Parameter>(i);
    if (!array.data) return value;
    visit_loaded<Parameter>(array.dtype, [&]<class T>(T) {
      value = Parameter(static_cast<const T*>(array.data)[offset[kParameter + i]]);
    });
    return value;
  }

  template <class Parameter, int kCount>
  __device__ void load(int64_t element, Parameter (&values)[kCount]) const {
    const Offsets offset = draw.grid.locate(element);
    UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = parameter<Parameter>(i, offset);
  }

  __device__ auto with_bits(int64_t element, const auto& bits, auto use) const {
    const Offsets offset = draw.grid.locate(element);
    return use(bits_for(draw, offset[kKeys], bits), draw.index_at(offset));
  }

  __device__ void store(int64_t element, Value value) const {
    const int64_t offset = draw.grid.locate(element)[kOutput];
    visit_stored<Value>(draw.dtype(), [&]<class T>(T) {
      static_cast<T*>(draw.array[kOutput].data)[offset] = convert<T>(value);
    });
  }
};

}  // namespace paddle_rng::cuda
