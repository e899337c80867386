// Wide loads and stores, converting between a dtype and its working type.
#pragma once

#include "core/launch/cuda/launch.cuh"
#include "core/launch/draw.h"

namespace paddle_rng::cuda {

template <class T, int kSize>
struct alignas(sizeof(T) * kSize < 16 ? sizeof(T) * kSize : 16) Pack {
  T element[kSize];
};

// Whether packs of up to 16 bytes may start at `memory`.
HOST_DEVICE bool is_aligned(const void* memory) {
  return reinterpret_cast<uintptr_t>(memory) % 16 == 0;
}

HOST_DEVICE bool is_aligned(const Arrays& arrays) {
  return is_aligned(arrays.output) && is_aligned(arrays.input) && is_aligned(arrays.mask);
}

template <class T, class Value, int kSize>
__device__ void load_pack(const T* from, Value (&values)[kSize]) {
  const auto pack = *reinterpret_cast<const Pack<T, kSize>*>(from);
  UNROLL
  for (int i = 0; i < kSize; ++i) values[i] = Value(pack.element[i]);
}

// Several packs, kept as they were loaded, in whole registers.
template <class T, int kLines, int kSize>
struct PackedLines {
  using Word = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;
  static constexpr int kPerWord = sizeof(Word) / sizeof(T);
  using Line = Pack<Word, kSize / kPerWord>;

  Line lines[kLines];

  __device__ explicit PackedLines(const auto& address_of) {
    UNROLL
    for (int i = 0; i < kLines; ++i) lines[i] = *reinterpret_cast<const Line*>(address_of(i));
  }

  __device__ T at(int line, int slot) const {
    const Word word = lines[line].element[slot / kPerWord];
    return math::bit_cast<Pack<T, kPerWord>>(word).element[slot % kPerWord];
  }
};

template <class T, class Value, int kSize>
__device__ void store_pack(T* to, const Value (&values)[kSize]) {
  if constexpr (kIsHalf<T>) {
    // One instruction rounds a pair.
    using Pair = std::conditional_t<std::is_same_v<T, Float16>, __half2, __nv_bfloat162>;
    Pack<uint32_t, kSize / 2> pack;
    UNROLL
    for (int i = 0; i < kSize / 2; ++i) {
      Pair pair;
      if constexpr (std::is_same_v<T, Float16>) {
        pair = __floats2half2_rn(values[2 * i], values[2 * i + 1]);
      } else {
        pair = __floats2bfloat162_rn(values[2 * i], values[2 * i + 1]);
      }
      pack.element[i] = math::bit_cast<uint32_t>(pair);
    }
    *reinterpret_cast<decltype(pack)*>(to) = pack;
  } else {
    Pack<T, kSize> pack;
    UNROLL
    for (int i = 0; i < kSize; ++i) pack.element[i] = T(values[i]);
    *reinterpret_cast<decltype(pack)*>(to) = pack;
  }
}

// For a pack that is ragged or misaligned: only the first `end` slots, one at a time.
template <class T, class Value, int kSize>
__device__ void load_slots(const T* from, Value (&values)[kSize], int end) {
  UNROLL
  for (int i = 0; i < kSize; ++i) values[i] = i < end ? Value(from[i]) : 0;
}

template <class T, class Value, int kSize>
__device__ void store_slots(T* to, const Value (&values)[kSize], int end) {
  UNROLL
  for (int i = 0; i < kSize; ++i) {
    if (i < end) to[i] = T(values[i]);
  }
}

// For a whole warp whose lanes store consecutive packs. If a pack takes two stores, neighbours
// trade halves first: a store that leaves 32-byte sectors half written runs at half the speed.
template <class T, class Value, int kSize>
__device__ void store_packs_of_warp(T* to, const Value (&values)[kSize]) {
  if constexpr (sizeof(T) * kSize <= 16) {
    store_pack(to, values);
  } else {
    constexpr int kHalf = kSize / 2;
    const bool odd = threadIdx.x % 2;
    Value of_even[kHalf], of_odd[kHalf];
    UNROLL
    for (int i = 0; i < kHalf; ++i) {
      const Value traded = __shfl_xor_sync(kWholeWarp, odd ? values[i] : values[kHalf + i], 1);
      of_even[i] = odd ? traded : values[i];
      of_odd[i] = odd ? values[kHalf + i] : traded;
    }
    store_pack(to - odd * kHalf, of_even);
    store_pack(to - odd * kHalf + kSize, of_odd);
  }
}

}  // namespace paddle_rng::cuda
