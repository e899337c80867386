#include "ops/core/state.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "launch/cuda/runtime.h"
#include "ops/core/checks.h"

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

void check_twister(const Twister& twister) {
  TORCH_CHECK_VALUE(twister.is_valid(), "state is malformed: no seed leads to its words");
}

void draw_from_host_state(const Job& job, const Numbers& numbers, GeneratorState& state) {
  if (!uses_twister(job, numbers)) {
    Ticket ticket = {state.position};
    run(job, numbers, ticket, portable::Domain::kGeneratorCall);
    state.position = ticket.known;
    return;
  }
  check_twister(state.twister);
  if (engine_device(job, numbers).is_cpu()) return run(job, &state.twister);
  const at::Tensor scratch = empty_state(job.device);
  LockedState borrowed(scratch);
  borrowed.write(state);
  borrowed.draw(job, numbers);
  state = borrowed.read();
}

}  // namespace

void check_state(const at::Tensor& state) {
  check_strided("state", state);
  TORCH_CHECK_VALUE(state.scalar_type() == at::kLong && state.dim() == 1 &&
                        state.sym_size(0) == kStateWords && state.is_contiguous(),
                    "state must be the `state` buffer of a Generator, got a ",
                    name_of(state.scalar_type()), " tensor of shape ", state.sym_sizes());
}

at::Tensor tensor_of(const GeneratorState& words) {
  const at::Tensor tensor = at::detail::empty_cpu({kStateWords}, at::kLong);
  *words_of(tensor) = words;
  return tensor;
}

LockedState::LockedState(const at::Tensor& state) : LockedState(words_of(state), state.device()) {}

GeneratorState LockedState::read() const {
  if (device_.is_cpu()) return *words_;
  const c10::DeviceGuard guard(device_);
  check_not_capturing(device_, "it reads a generator's state back to the host");
  GeneratorState words = {};
  if constexpr (kWithCuda) cuda::copy_and_wait(&words, words_, sizeof(words));
  return words;
}

void LockedState::write(const GeneratorState& words) {
  if (device_.is_cpu()) {
    *words_ = words;
  } else if constexpr (kWithCuda) {
    const c10::DeviceGuard guard(device_);
    cuda::write_state(words_, words);
  }
}

at::Tensor LockedState::clone() const {
  if (device_.is_cpu()) return tensor_of(*words_);
  const c10::DeviceGuard guard(device_);
  const at::Tensor copy = empty_state(device_);
  if constexpr (kWithCuda) cuda::copy_state(words_of(copy), words_);
  return copy;
}

void LockedState::draw(const Job& job, const Numbers& numbers) {
  if (device_.is_cuda() && device_ == engine_device(job, numbers)) {
    if (uses_twister(job, numbers)) return run(job, &words_->twister);
    Ticket ticket = Ticket::advancing(words_);
    return run(job, numbers, ticket, portable::Domain::kGeneratorCall);
  }
  if (engine_device(job, numbers).is_cuda()) check_not_capturing(job.device, kStateIsElsewhere);
  if (device_.is_cpu()) return draw_from_host_state(job, numbers, *words_);
  GeneratorState words = read();
  draw_from_host_state(job, numbers, words);
  write(words);
}

uint64_t LockedState::next_word() {
  GeneratorState words = read();
  check_twister(words.twister);
  const uint64_t word = words.twister.next();
  write(words);
  return word;
}

}  // namespace paddle_rng::ops
