// Where a call's randomness comes from.
#pragma once

#include <ATen/core/Tensor.h>

#include "core/exported.h"
#include "torch/checks.h"
#include "torch/sources/stream.h"

namespace paddle_rng::ops {

inline constexpr const char* kKeyIsElsewhere =
    "the key or seed tensor is on another device, where a replay would not read it. Move it to the "
    "output's device";

inline constexpr const char* kKeysComeFromHost =
    "under take_over_torch, follow_torch('cpu'), use or per_sample its key comes from the host, "
    "so each replay would repeat its numbers. Use torch.compile(mode='reduce-overhead'), or call "
    "pr.seed(seed, 'portable'), whose state lies on the GPU, and capture outside any such block";

// At most one of `key` to `seed` is set. With none, a call draws from the global source.
struct Source {
  std::optional<std::string_view> stream;
  std::optional<c10::DimVector> card;
  std::optional<at::Tensor> key, state;
  std::optional<at::Generator> generator;
  std::optional<at::Tensor> seed_tensor;
  c10::SymInt seed = 0;
  // A compiled graph marks its state as written at each call, so that says nothing about its words.
  bool is_traced = false;

  at::OptionalIntArrayRef card_sizes() const {
    return card ? at::OptionalIntArrayRef(*card) : std::nullopt;
  }

  EXPORTED void check() const;
  // A seed that data decides is taken not to be zero, which the graph checks when it runs.
  bool has_seed() const { return seed.has_hint() ? seed != 0 : holds(seed.sym_ne(0)); }
  bool is_pure() const { return key || seed_tensor || has_seed(); }
  bool is_global() const { return !state && !generator && !is_pure(); }
  std::optional<c10::Device> device() const;

  // For the global source, the stream that is in force now.
  EXPORTED StreamChoice choice() const;

  // Its key, if that is a batch of them.
  at::Tensor batch_of_keys() const { return key && key->dim() > 1 ? *key : at::Tensor(); }

  // Runs the job, and advances the source if it has a state.
  void draw(const Job& job) const;

  // Where the job would start: a seed and an offset, or two words. It may wait for a GPU.
  Position position(const Job& job) const;
};

// Whether the global source lies where a CUDA graph would not see it move: on the host, or in a
// scope.
EXPORTED bool is_beyond_cuda_graphs();

}  // namespace paddle_rng::ops
