// A generator's state, on the CPU or on a CUDA device, held for as long as this object lives.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/exported.h"
#include "torch/sources/state_lock.h"
#include "torch/sources/stream.h"
#include "torch/sources/turns.h"

namespace paddle_rng::ops {

void check_state(const at::Tensor& state);

// A CPU tensor of these words, which no torch mode sees being made.
EXPORTED at::Tensor tensor_of(const GeneratorState& words);

// The next word of mt19937_64 in a CPU state, for a graph's host function. That may not wait for
// a LockedState, whose holder may itself be waiting for the graph.
uint64_t next_word_in_replay(const at::Tensor& state);

// Draws from a copy that LockedState::clone made, and leaves it as it is.
void draw_from_copy(const at::Tensor& copy, const Job& job, const StreamChoice& choice);

class LockedState {
 public:
  LockedState(GeneratorState* words, c10::Device device, const c10::Storage* memory = nullptr);
  EXPORTED explicit LockedState(const at::Tensor& state);
  EXPORTED ~LockedState();

  // Throws if other code has overwritten a CUDA tensor's words. It looks, and so waits, only after
  // an in-place operation on the tensor. Words on the host are checked at each draw.
  void check_intact();

  EXPORTED GeneratorState read() const;  // Waits for a CUDA device.
  EXPORTED void write(const GeneratorState& words);
  at::Tensor clone() const;

  // The job may be on another device. If it throws, the state is unmoved.
  void draw(const Job& job, const StreamChoice& choice);

  // The next word of mt19937_64.
  EXPORTED uint64_t next_word();

 private:
  GeneratorState* words_;
  c10::Device device_;
  StateLock lock_;
  cuda::StateHistory* history_ = nullptr;
  int64_t version_ = 0;
};

}  // namespace paddle_rng::ops
