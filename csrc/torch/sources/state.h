// Reads, writes and advances a generator's state, on the CPU or on a CUDA device.
#pragma once

#include "torch/sources/source.h"
#include "torch/sources/state_lock.h"
#include "torch/sources/turns.h"

namespace paddle_rng::ops {

void check_state(const at::Tensor& state);

// A CPU tensor of these words, which no torch mode sees being made.
EXPORTED at::Tensor tensor_of(const GeneratorState& words);

// The next word of mt19937_64 in a CPU state, for a graph's host function. It takes no LockedState,
// since the thread that holds one may be waiting for that very graph.
uint64_t next_word_in_replay(const at::Tensor& state);

// Draws from a copy that LockedState::clone made, without advancing the copy.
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

// Locks a state on any device. One without kernels is copied to the host, and back afterwards.
EXPORTED void with_locked(const at::Tensor& state, FunctionRef<void(LockedState&)> use);

class EXPORTED StateSource : public Source {
 public:
  // A draw checks a CUDA state that other code has written to, unless `is_trusted` is set.
  StateSource(Role role, StreamChoice choice, at::Tensor state, bool is_trusted = false)
      : Source(role, choice), state_(std::move(state)), is_trusted_(is_trusted) {}

  void draw(const Job& job, Snapshot* before) override;
  Snapshot snapshot() const override;
  void restore(const Snapshot& snapshot) override;

  const void* identity() const override;
  c10::Device device() const override { return state_.device(); }
  bool counts_calls() const override { return true; }

 private:
  const at::Tensor state_;
  const bool is_trusted_;
};

// Source::draw, for a state that is locked already.
void draw_from_state(LockedState& state, const StreamChoice& choice, const Job& job,
                     Snapshot* before);

}  // namespace paddle_rng::ops
