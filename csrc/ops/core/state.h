// A generator's state, on the CPU or on a CUDA device, held for as long as this object lives.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/core/state_lock.h"
#include "ops/core/stream.h"

namespace paddle_rng::ops {

void check_state(const at::Tensor& state);

// A CPU tensor of these words, which no torch mode sees being made.
at::Tensor tensor_of(const GeneratorState& words);

class LockedState {
 public:
  LockedState(GeneratorState* words, c10::Device device)
      : words_(words), device_(device), lock_(words, device) {}
  explicit LockedState(const at::Tensor& state);

  GeneratorState read() const;  // Waits for a CUDA device.
  void write(const GeneratorState& words);
  at::Tensor clone() const;

  // The job may be on another device. If it throws, the state is unmoved.
  void draw(const Job& job, const Numbers& numbers);

  // The next word of mt19937_64.
  uint64_t next_word();

 private:
  GeneratorState* words_;
  c10::Device device_;
  StateLock lock_;
};

}  // namespace paddle_rng::ops
