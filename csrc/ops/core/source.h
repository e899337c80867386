// Where a call's randomness comes from.
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/core/stream.h"

namespace paddle_rng::ops {

// At most one of `key` to `seed` is set. With none, a call draws from the global source.
struct Source {
  std::optional<std::string_view> stream;
  at::OptionalIntArrayRef card;
  std::optional<at::Tensor> key, state;
  std::optional<at::Generator> generator;
  std::optional<at::Tensor> seed_tensor;
  c10::SymInt seed = 0;
  // A compiled graph marks its state as written at each call, so that says nothing about its words.
  bool is_traced = false;

  void check() const;
  bool is_pure() const { return key || seed_tensor || seed != 0; }
  std::optional<c10::Device> device() const;

  // For the global source, the numbers that are in force now.
  Numbers numbers() const;

  // Runs the job, and advances the source if it has a state.
  void draw(const Job& job) const;
};

void check_keys(const at::Tensor& keys);

}  // namespace paddle_rng::ops
