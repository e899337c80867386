// torch.get_rng_state() gives 5056 bytes, of which torch never reads 2516. Ours can ride in those.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>

namespace paddle_rng::ops {

using SpareBytes = std::array<uint8_t, 2516>;

// They are zeros in a state that torch has made. `state` is one that torch's generator accepts.
SpareBytes read_spare_bytes(const at::Tensor& state);
void write_spare_bytes(const at::Tensor& state, const SpareBytes& bytes);

}  // namespace paddle_rng::ops
