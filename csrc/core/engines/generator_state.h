// What a generator remembers.
#pragma once

#include "core/engines/mt19937_64.h"

namespace paddle_rng {

// A place in a counter-based stream. A portable key travels as one too.
struct Position {
  uint64_t seed;
  uint64_t offset;

  bool operator==(const Position&) const = default;
};

// One layout serves every stream. It is the int64 state tensor, word for word, and users store it.
struct GeneratorState {
  Position position;
  uint64_t arrivals;  // Zero between draws: see claim() in launch/cuda/ticket.cuh.
  Twister twister;

  // As paddle.seed does it.
  void seed(uint64_t value) {
    position = {value, 0};
    arrivals = 0;
    twister.seed_through_sequence(uint32_t(value));
  }

  // False after the ways in which a buffer gets overwritten: with zeros, with uninitialised memory,
  // or with an average, which passes through floats. No float holds an odd number beyond 2^53, and
  // half of the words of a seeded twister are such numbers.
  bool is_intact() const {
    const auto fits_no_float = [](int64_t word) {
      return word % 2 != 0 && word / (1LL << 53) != 0;
    };
    return arrivals == 0 && twister.is_valid() && std::ranges::any_of(twister.word, fits_no_float);
  }
};

inline constexpr int64_t kStateWords = sizeof(GeneratorState) / sizeof(uint64_t);

}  // namespace paddle_rng
