// The source that advances the `state` buffer of a pr.Generator.
#pragma once

#include "torch/sources/source.h"
#include "torch/sources/state.h"

namespace paddle_rng::ops {

class EXPORTED StateSource : public Source {
 public:
  // Unless it `is_trusted`, a state on CUDA is checked after other code has written to it.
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
