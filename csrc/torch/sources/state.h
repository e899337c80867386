// Reads, writes and advances a generator's state, on the CPU or on a CUDA device.
#pragma once

#include "torch/sources/source.h"
#include "torch/sources/state_lock.h"
#include "torch/sources/turns.h"

namespace paddle_rng::ops {

void check_state(const at::Tensor& state);

// A CPU tensor of these words, which no torch mode sees being made.
EXPORTED at::Tensor tensor_of(const GeneratorState& words);
EXPORTED at::Tensor seeded_state(int64_t seed);

// The next word of mt19937_64 in a CPU state, for a graph's host function. It takes no LockedState,
// since the thread that holds one may be waiting for that very graph.
uint64_t next_word_in_replay(const at::Tensor& state);

// Draws from a copy that LockedState::snapshot made, without advancing the copy.
void draw_from_copy(const at::Tensor& copy, const Job& job, const StreamChoice& choice);

// While it lives, no other thread uses the state, and CUDA work on it follows all earlier work.
class LockedState {
 public:
  LockedState(GeneratorState* words, c10::Device device, const c10::Storage* memory = nullptr);
  EXPORTED explicit LockedState(const at::Tensor& state);
  EXPORTED ~LockedState();

  // Throws if other code has overwritten a CUDA tensor's words. Reading them waits for the GPU, so
  // it does that only after an in-place operation on the tensor. Words on the host are checked at
  // each draw.
  void check_intact();

  EXPORTED GeneratorState read() const;  // Waits for a CUDA device.
  EXPORTED void write(const GeneratorState& words);
  Snapshot snapshot(const StreamChoice& choice) const;

  // As Source::draw. The job may be on another device. If it throws, the state is unmoved.
  void draw(const Job& job, const StreamChoice& choice, Snapshot* before);

  // The next word of mt19937_64.
  EXPORTED uint64_t next_word();

 private:
  GeneratorState* words_;
  c10::Device device_;
  StateLock lock_;
  cuda::StateHistory* history_ = nullptr;
  int64_t version_ = 0;
};

// Locks a state on any device. One without kernels is copied to the host, and back afterwards.
EXPORTED void with_locked(const at::Tensor& state, FunctionRef<void(LockedState&)> use);
EXPORTED void write_state(const at::Tensor& state, const at::Tensor& from);

// The source that advances the `state` buffer of a pr.Generator. A draw checks a CUDA state that
// other code has written to, unless `is_trusted` is set.
EXPORTED SourcePtr state_source(Source::Role role, StreamChoice choice, const at::Tensor& state,
                                bool is_trusted = false);

}  // namespace paddle_rng::ops
