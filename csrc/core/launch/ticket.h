// A ticket tells a kernel where to find its Position, which may lie in device memory.
#pragma once

#include "core/engines/generator_state.h"

namespace paddle_rng {

struct Ticket {
  Position known = {0, 0};
  const uint64_t* seed_at = nullptr;    // Replaces known.seed.
  const uint64_t* offset_at = nullptr;  // Adds to known.offset.
  GeneratorState* state = nullptr;      // Its offset grows by `increment`.
  uint64_t increment = 0;

  static Ticket advancing(GeneratorState* state) {
    return {{0, 0}, &state->position.seed, &state->position.offset, state};
  }

  // A ticket for the next `words` of the stream.
  Ticket take(uint64_t words) {
    Ticket part = *this;
    part.increment = words;
    if (!state) known.offset += words;
    return part;
  }

  HOST_DEVICE Position read() const {
    return {seed_at ? *seed_at : known.seed, known.offset + (offset_at ? *offset_at : 0)};
  }
};

}  // namespace paddle_rng
