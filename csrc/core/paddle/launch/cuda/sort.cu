#include "core/paddle/launch/cuda/sort.cuh"

#include <cub/device/device_radix_sort.cuh>

namespace paddle_rng::cuda {
namespace {

using Buffers = cub::DoubleBuffer<uint32_t>;

size_t workspace_bytes(int count, int key_bits) {
  Buffers keys, values;
  size_t bytes = 0;
  host::check(cub::DeviceRadixSort::SortPairs(nullptr, bytes, keys, values, count, 0, key_bits));
  return bytes;
}

}  // namespace

PairSort::PairSort(int count, int key_bits)
    : count_(count),
      key_bits_(key_bits),
      pitch_(math::ceil_div<int64_t>(count, kWarp) * kWarp),
      workspace_bytes_(workspace_bytes(count, key_bits)),
      buffers_(4 * pitch_),
      workspace_(workspace_bytes_) {}

void PairSort::sort() {
  Buffers key_buffers(keys(), spare(0)), value_buffers(values(), spare(1));
  host::check(cub::DeviceRadixSort::SortPairs(workspace_.get(), workspace_bytes_, key_buffers,
                                              value_buffers, count_, 0, key_bits_, host::stream()));
  side_ ^= key_buffers.selector;
}

}  // namespace paddle_rng::cuda
