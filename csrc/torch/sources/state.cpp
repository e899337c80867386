#include "torch/sources/state.h"

#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"
#include "torch/sources/cuda_runtime.h"

namespace paddle_rng::ops {
namespace {

constexpr const char* kStateIsElsewhere =
    "the generator's state is on another device, where a replay would not advance it. Move the "
    "Generator to the output's device with .to()";

GeneratorState* words_of(const at::Tensor& state) {
  check_state(state);
  TORCH_CHECK_VALUE(state.is_cpu() || (kWithCuda && state.is_cuda()),
                    "this build cannot reach a state on ", state.device());
  return static_cast<GeneratorState*>(state.mutable_data_ptr());
}

at::Tensor empty_state(c10::Device device) {
  return at::empty({kStateWords}, at::TensorOptions(device).dtype(at::kLong));
}

void check_words(const GeneratorState& words) {
  TORCH_CHECK_VALUE(words.is_intact(),
                    "state is malformed: no seed leads to its words. Code that averages or fills "
                    "buffers must skip a Generator's. Call its manual_seed or set_state");
}

// A host twister has a lock of its own, which is never held across a call into CUDA.
template <class Use>
auto with_twister(GeneratorState& state, Use use) {
  const StateLock lock(&state.twister);
  return use(state.twister);
}

GeneratorState copy_of(GeneratorState& state) {
  return with_twister(state, [&](Twister&) { return state; });
}

GeneratorState read_from(GeneratorState* state, c10::Device device) {
  if (device.is_cpu()) return copy_of(*state);
  const c10::DeviceGuard guard(device);
  check_not_capturing(device, "it reads a generator's state back to the host");
  GeneratorState words = {};
  if constexpr (kWithCuda) cuda::copy_and_wait(&words, state, sizeof(words));
  return words;
}

void write_to(GeneratorState* state, c10::Device device, const GeneratorState& words) {
  if (device.is_cpu()) {
    with_twister(*state, [&](Twister&) { *state = words; });
  } else if constexpr (kWithCuda) {
    const c10::DeviceGuard guard(device);
    cuda::write_state(state, words);
  }
}

at::Tensor clone_of(GeneratorState* state, c10::Device device) {
  if (device.is_cpu()) return tensor_of(copy_of(*state));
  const c10::DeviceGuard guard(device);
  const at::Tensor copy = empty_state(device);
  if constexpr (kWithCuda) cuda::copy_state(words_of(copy), state);
  return copy;
}

// For a job on CUDA. The twister's lock cannot be held while this waits for the device, so it draws
// from a copy, and stores that afterwards.
void draw_from_host_twister(const Job& job, const StreamChoice& choice, GeneratorState& state) {
  const GeneratorState before = copy_of(state);
  GeneratorState after = before;
  if (engine_device(job, choice).is_cpu()) {
    run(job, &after.twister);
  } else {
    const at::Tensor scratch = empty_state(job.device);
    write_to(words_of(scratch), job.device, before);
    run(job, &words_of(scratch)->twister);
    after = read_from(words_of(scratch), job.device);
  }
  with_twister(state, [&](Twister& twister) {
    TORCH_CHECK(std::memcmp(&twister, &before.twister, sizeof(twister)) == 0,
                "a graph's replay took a seed from this generator during the draw. Synchronise "
                "before drawing, or use another generator");
    twister = after.twister;
  });
}

void draw_from_host_state(const Job& job, const StreamChoice& choice, GeneratorState& state) {
  check_words(state);
  if (!uses_twister(job, choice)) {
    Ticket ticket = {state.position};
    run(job, choice, ticket, portable::Origin::kGeneratorCall);
    state.position = ticket.known;
  } else if (job.device.is_cpu()) {
    with_twister(state, [&](Twister& twister) { run(job, &twister); });
  } else {
    draw_from_host_twister(job, choice, state);
  }
}

void draw_and_advance(GeneratorState* state, c10::Device device, const Job& job,
                      const StreamChoice& choice) {
  if (device.is_cuda() && device == engine_device(job, choice)) {
    if (uses_twister(job, choice)) return run(job, &state->twister);
    Ticket ticket = Ticket::advancing(state);
    return run(job, choice, ticket, portable::Origin::kGeneratorCall);
  }
  if (engine_device(job, choice).is_cuda()) check_not_capturing(job.device, kStateIsElsewhere);
  if (device.is_cpu()) return draw_from_host_state(job, choice, *state);
  GeneratorState words = read_from(state, device);
  draw_from_host_state(job, choice, words);
  write_to(state, device, words);
}

struct StateSource : Source {
  StateSource(Role role, StreamChoice choice, at::Tensor state, bool is_trusted)
      : Source(role, choice), state(std::move(state)), is_trusted(is_trusted) {}

  void draw(const Job& job, Snapshot* before) override {
    backward::refuse_in_backward(identity());
    with_locked(state, [&](LockedState& locked) {
      if (!is_trusted) locked.check_intact();
      locked.draw(job, choice, before);
    });
  }

  Snapshot snapshot() const override {
    Snapshot now;
    with_locked(state, [&](LockedState& locked) { now = locked.snapshot(choice); });
    return now;
  }

  void restore(const Snapshot& snapshot) override { write_state(state, snapshot.state); }

  const void* identity() const override { return identity_of(state); }
  c10::Device device() const override { return state.device(); }
  bool counts_calls() const override { return true; }

  const at::Tensor state;
  const bool is_trusted;
};

}  // namespace

void check_state(const at::Tensor& state) {
  check_strided("state", state);
  TORCH_CHECK_VALUE(state.scalar_type() == at::kLong && state.dim() == 1 &&
                        state.sym_size(0) == kStateWords && state.is_contiguous(),
                    "state must be the `state` buffer of a Generator, got a ",
                    name_of(state.scalar_type()), " tensor of shape ", state.sym_sizes());
}

at::Tensor tensor_of(const GeneratorState& words) {
  const at::Tensor tensor = unseen_empty_on_cpu({kStateWords}, at::kLong);
  *words_of(tensor) = words;
  return tensor;
}

at::Tensor seeded_state(int64_t seed) {
  GeneratorState words;
  words.seed(seed);
  return tensor_of(words);
}

uint64_t next_word_in_replay(const at::Tensor& state) {
  // A graph's host function cannot throw. An invalid engine gives 1, as the caller retries on 0.
  const auto next = [](Twister& twister) { return twister.is_valid() ? twister.next() : 1; };
  return with_twister(*words_of(state), next);
}

void draw_from_copy(const at::Tensor& copy, const Job& job, const StreamChoice& choice) {
  const at::Tensor state = clone_of(words_of(copy), copy.device());
  draw_and_advance(words_of(state), state.device(), job, choice);
}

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

void write_state(const at::Tensor& state, const at::Tensor& from) {
  const GeneratorState words = LockedState(from).read();
  with_locked(state, [&](LockedState& locked) { locked.write(words); });
}

SourcePtr state_source(Source::Role role, StreamChoice choice, const at::Tensor& state,
                       bool is_trusted) {
  return std::make_shared<StateSource>(role, choice, state, is_trusted);
}

LockedState::LockedState(GeneratorState* words, c10::Device device, const c10::Storage* memory)
    : words_(words), device_(device), lock_(words) {
  if constexpr (kWithCuda) {
    if (device.is_cuda()) history_ = &cuda::begin_turn(words, device.index(), memory);
  }
}

LockedState::LockedState(const at::Tensor& state)
    : LockedState{words_of(state), state.device(), &state.storage()} {
  if (history_ && !state.is_inference()) version_ = version_of(state);
}

LockedState::~LockedState() {
  if constexpr (kWithCuda) {
    if (history_) cuda::end_turn(*history_);
  }
}

void LockedState::check_intact() {
  if constexpr (kWithCuda) {
    if (!history_ || cuda::checked_version(*history_) == version_ || cuda::is_capturing()) return;
    check_words(read());
    cuda::checked_version(*history_) = version_;
  }
}

GeneratorState LockedState::read() const { return read_from(words_, device_); }

void LockedState::write(const GeneratorState& words) {
  write_to(words_, device_, words);
  if constexpr (kWithCuda) {
    if (history_) cuda::checked_version(*history_) = words.is_intact() ? version_ : -1;
  }
}

Snapshot LockedState::snapshot(const StreamChoice& choice) const {
  const at::Tensor copy = clone_of(words_, device_);
  return {.choice = choice, .origin = portable::Origin::kGeneratorCall, .state = copy};
}

void LockedState::draw(const Job& job, const StreamChoice& choice, Snapshot* before) {
  if (before) *before = snapshot(choice);
  draw_and_advance(words_, device_, job, choice);
}

uint64_t LockedState::next_word() {
  GeneratorState words = read();
  check_words(words);
  if (device_.is_cpu())
    return with_twister(*words_, [](Twister& twister) { return twister.next(); });
  const uint64_t word = words.twister.next();
  write(words);
  return word;
}

}  // namespace paddle_rng::ops
