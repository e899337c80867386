// What lets activation checkpointing see the same numbers twice. pr.checkpoint records the state
// before each draw of the forward pass, and the recomputation draws from those records.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <memory>

#include "core/exported.h"
#include "torch/sources/scope.h"

namespace paddle_rng::ops::tape {

// What a source was used for: a number of elements of the distribution with this domain.
struct Use {
  portable::Domain domain;
  int64_t count;

  bool operator==(const Use&) const = default;
};

inline constexpr Use kForWord = {0, 0}, kForSeedValue = {0, 1}, kForKey = {0, 2};

struct Entry {
  enum Kind {
    kState,      // `tensor` is a generator's state, for `choice`.
    kKey,        // `tensor` is a portable key.
    kTorchCall,  // `position` is what a torch generator gave.
    kSeedValue,  // `tensor` is what the seed operator gave.
    kWord,       // `word` is what random64 gave.
  };

  Kind kind;
  Use use;
  at::Tensor tensor;
  StreamChoice choice;
  uint64_t word;
  Position position;

  // If the draw was from a torch generator: that, and its states around the draw. torch's operators
  // may share it, so a replay moves it as the draw did, and puts it back at its end.
  at::Generator generator;
  at::Tensor before, after;
};

struct Tape {
  std::vector<Entry> entries;
  Scope scope;  // As the forward pass found it. A replay enters a copy.
};

// For this thread. Tapes nest, as checkpoints do.
EXPORTED void begin(std::shared_ptr<Tape> tape, bool replay);
EXPORTED void end(const std::shared_ptr<Tape>& tape);

bool is_recording();
EXPORTED bool is_replaying();
void record(const Entry& entry);

// The entry that this draw must repeat, if a tape is being replayed.
std::optional<Entry> replay(Use use);

// draw(), or the word that it gave in the forward pass.
EXPORTED uint64_t take_word(FunctionRef<uint64_t()> draw);

// A draw during backward is almost always a recomputation that would give a wrong gradient.
void check_not_in_backward();
// So it is from torch's generator too, if the forward pass had another source.
void check_scope_is_not_lost();
EXPORTED void allow_in_backward(bool allow);  // Calls nest, and hold for all threads.

}  // namespace paddle_rng::ops::tape
