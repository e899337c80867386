// What lets activation checkpointing see the same numbers twice. pr.checkpoint records the state
// before each draw of the forward pass, and the recomputation draws from those records.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <memory>

#include "ops/core/stream.h"

namespace paddle_rng::ops::tape {

struct Entry {
  enum Kind {
    kState,      // `tensor` is a generator's state, for `numbers`.
    kKey,        // `tensor` is a portable key.
    kTorchCall,  // `position` is what a torch generator gave.
    kSeedValue,  // `tensor` is what the seed operator gave.
    kWord,       // `word` is what random64 gave.
  };

  Kind kind;
  Distribution distribution;
  int64_t count;
  at::Tensor tensor;
  Numbers numbers;
  uint64_t word;
  Position position;

  // If the draw was from a torch generator: that, and its states around the draw. torch's operators
  // may share it, so a replay moves it as the draw did, and puts it back at its end.
  at::Generator generator;
  at::Tensor before, after;
};

using Tape = std::vector<Entry>;

// For this thread. Tapes nest, as checkpoints do.
void begin(std::shared_ptr<Tape> tape, bool replay);
void end();

bool is_recording();
bool is_replaying();
void record(const Entry& entry);

// The entry that this draw must repeat, if a tape is being replayed.
std::optional<Entry> replay(Distribution distribution, int64_t count);

// draw(), or the word that it gave in the forward pass.
uint64_t take_word(c10::function_ref<uint64_t()> draw);

// A draw during backward is almost always a recomputation that would give a wrong gradient.
void check_not_in_backward();
void allow_in_backward(bool allow);  // Calls nest, and hold for all threads.

}  // namespace paddle_rng::ops::tape
