// One draw, in plain numbers and pointers: operands over a grid.
#pragma once

#include "core/dtype.h"
#include "core/engines/generator_state.h"
#include "core/launch/grid.h"

namespace paddle_rng {

// The memory of a dense launch: contiguous arrays of `count` elements. `input` has the output's
// dtype, and may be the output.
struct Arrays {
  Dtype dtype;
  int64_t count;
  void* output;
  const void* input = nullptr;
  uint8_t* mask = nullptr;
};

struct Array {
  void* data = nullptr;  // At the grid's first element.
  Dtype dtype = Dtype::kUInt8;
};

// The parameters that are not arrays, by position.
struct Scalars {
  double real[kMaxParameters] = {};
  int64_t integer[2] = {};  // The least and the greatest value of an integer distribution.

  template <class T>
  HOST_DEVICE T get(int parameter) const {
    if constexpr (std::is_integral_v<T>) {
      return integer[parameter];
    } else {
      return real[parameter];
    }
  }
};

// An array of real parameters is floating, and one of integers is int64. An input is parameter 0.
struct Operands {
  Array array[kArrays];
  Scalars scalars;
  // The logical index moves by the first times a key's third word, and by the second times an entry
  // of kShifts.
  uint64_t key_shift_pitch = 0, shift_pitch = 0;

  HOST_DEVICE Dtype dtype() const { return array[kOutput].dtype; }
  HOST_DEVICE bool has(int operand) const { return array[operand].data; }

  // `offset` is into kKeys. The draw's own key is combined with this one by xor.
  HOST_DEVICE Position key_at(int64_t offset) const {
    const uint64_t* words = static_cast<const uint64_t*>(array[kKeys].data) + offset;
    return {words[0], words[1]};
  }

  // An element's logical index, shifts included. key_shift_pitch is a whole number of groups.
  HOST_DEVICE uint64_t index_at(const Offsets& offset) const {
    const auto words = [&](int operand) {
      return static_cast<const uint64_t*>(array[operand].data) + offset[operand];
    };
    uint64_t index = offset[kIndex];
    if (key_shift_pitch != 0) index += words(kKeys)[2] * key_shift_pitch;
    if (has(kShifts)) index += *words(kShifts) * shift_pitch;
    return index;
  }

  bool has_array_parameters() const {
    return std::any_of(array + kParameter, array + kArrays, [](Array a) { return a.data; });
  }
};

struct Draw : Operands {
  Grid grid;

  // Whether all arrays are contiguous in the grid's order, and parameters have the output's dtype.
  bool has_dense_arrays() const {
    for (int operand = kOutput; operand < kArrays; ++operand) {
      if (!has(operand)) continue;
      if (operand >= kParameter && array[operand].dtype != dtype()) return false;
      for (int64_t i = 0, inner = 1; i < grid.axes; inner *= grid.axis[i++].size) {
        if (grid.axis[i].stride[operand] != inner) return false;
      }
    }
    return true;
  }

  // Whether it also has one key, and consecutive indices.
  bool is_dense() const {
    return grid.axes == 1 && grid.axis[0].stride[kIndex] == 1 && !has(kKeys) && has_dense_arrays();
  }

  Arrays dense() const {
    return {dtype(), grid.count(), array[kOutput].data, array[kParameter].data,
            static_cast<uint8_t*>(array[kMask].data)};
  }

  static Draw of(const Arrays& arrays) {
    Draw draw;
    draw.array[kOutput] = {arrays.output, arrays.dtype};
    draw.array[kMask] = {arrays.mask};
    draw.array[kParameter] = {const_cast<void*>(arrays.input), arrays.dtype};
    draw.grid.first_index = 0;
    draw.grid.assign({});
    draw.grid.axis[0].size = arrays.count;
    return draw;
  }
};

}  // namespace paddle_rng
