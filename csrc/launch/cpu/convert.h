// Between a launch's arrays and a tile of working values. Samplers are thus compiled once for each
// working type, not for each dtype.
#pragma once

#include <optional>

#include "launch/arrays.h"

namespace paddle_rng::cpu {

// Reads `count` elements of the input, from `first` on.
template <class Value>
void load(const Arrays& arrays, int64_t first, int64_t count, Value* values);

// Writes `count` elements of the output, from `first` on.
template <class Value>
void store(const Arrays& arrays, int64_t first, int64_t count, const Value* values);

// An input element that is NaN or lies outside [low, high], if there is one.
std::optional<double> input_outside(const Arrays& arrays, double low, double high);

// An input element that lies in [low, high], if there is one.
std::optional<double> input_within(const Arrays& arrays, double low, double high);

}  // namespace paddle_rng::cpu
