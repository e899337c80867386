#include "torch/sources/state_source.h"

#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"

namespace paddle_rng::ops {
namespace {

// A state on a device without kernels is copied to the host, and back afterwards.
void with_locked(const at::Tensor& state, FunctionRef<void(LockedState&)> use) {
  if (has_kernels(state.device())) {
    LockedState locked(state);
    return use(locked);
  }
  const StateLock lock(identity_of(state));
  const at::Tensor on_host = state.cpu();
  with_locked(on_host, use);
  state.copy_(on_host);
}

Snapshot snapshot_of(const LockedState& state, const StreamChoice& choice) {
  return {.choice = choice, .origin = portable::Origin::kGeneratorCall, .state = state.clone()};
}

}  // namespace

void draw_from_state(LockedState& state, const StreamChoice& choice, const Job& job,
                     Snapshot* before) {
  backward::refuse_draw();
  if (before) *before = snapshot_of(state, choice);
  state.draw(job, choice);
}

void StateSource::draw(const Job& job, Snapshot* before) {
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
