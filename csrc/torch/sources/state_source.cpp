// The source that advances the `state` buffer of a pr.Generator.
#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"
#include "torch/sources/state.h"

namespace paddle_rng::ops {
namespace {

Snapshot snapshot_of(const LockedState& state, const StreamChoice& choice) {
  return {.choice = choice, .origin = portable::Origin::kGeneratorCall, .state = state.clone()};
}

}  // namespace

void draw_from_state(LockedState& state, const StreamChoice& choice, const Job& job,
                     Snapshot* before) {
  if (before) *before = snapshot_of(state, choice);
  state.draw(job, choice);
}

void StateSource::draw(const Job& job, Snapshot* before) {
  backward::refuse_in_backward(identity());
  with_locked(state_, [&](LockedState& state) {
    if (!is_trusted_) state.check_intact();
    draw_from_state(state, choice, job, before);
  });
}

Snapshot StateSource::snapshot() const {
  Snapshot now;
  with_locked(state_, [&](LockedState& state) { now = snapshot_of(state, choice); });
  return now;
}

void StateSource::restore(const Snapshot& snapshot) {
  const GeneratorState words = LockedState(snapshot.state).read();
  with_locked(state_, [&](LockedState& state) { state.write(words); });
}

const void* StateSource::identity() const { return identity_of(state_); }

}  // namespace paddle_rng::ops
