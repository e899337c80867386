// A stream and a card, as Python holds them.
#pragma once

#include "torch/sources/stream.h"

namespace paddle_rng::python {

using Card = std::optional<std::vector<int64_t>>;

inline ops::StreamChoice parse_choice(const std::string& stream, const Card& card) {
  return ops::StreamChoice::parse(stream, card ? at::OptionalIntArrayRef(*card) : std::nullopt);
}

inline Card card_of(const ops::StreamChoice& choice) {
  return choice.card[0] > 0 ? Card({choice.card[0], choice.card[1]}) : std::nullopt;
}

}  // namespace paddle_rng::python
