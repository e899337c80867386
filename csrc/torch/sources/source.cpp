#include "torch/sources/source.h"

#include "torch/private_api/internals.h"
#include "torch/sources/sample_keys.h"
#include "torch/sources/state.h"

namespace paddle_rng::ops {
namespace {

using portable::Origin;

// Each conversion goes through the dispatcher even if it has nothing to do, so most keys skip them.
at::Tensor plain_words(const at::Tensor& words, c10::Device device) {
  const bool is_plain =
      words.device() == device && words.scalar_type() == at::kLong && !words.is_neg();
  return (is_plain ? words : words.to(device, at::kLong).resolve_neg()).contiguous();
}

// A kernel reads words on the GPU itself, so that the host does not wait for them.
void draw_from_words(const Job& job, const Snapshot& snapshot) {
  const at::Tensor& words = snapshot.words;
  const bool is_key = snapshot.origin == Origin::kGiven;
  const c10::Device needed_on = engine_device(job, snapshot.choice);
  if (words.device() != needed_on) check_not_capturing(job.device, kKeyIsElsewhere);
  const at::Tensor near = plain_words(words, words.is_cpu() ? at::kCPU : needed_on);
  const auto* word = static_cast<const uint64_t*>(near.const_data_ptr());
  Ticket ticket = {.seed_at = word, .offset_at = is_key ? word + 1 : nullptr};
  if (near.is_cpu()) ticket = {ticket.read()};
  run(job, snapshot.choice, ticket, snapshot.origin);
}

}  // namespace

void Snapshot::draw(const Job& job) const {
  if (keys) return keys->draw(job, position.offset);
  if (origin == Origin::kGeneratorCall) return draw_from_copy(state, job, choice);
  // A batch of keys is one of the job's operands, and its ticket is zeros, which change no key.
  const bool is_batch = words.defined() && origin == Origin::kGiven && words.dim() > 1;
  if (words.defined() && !is_batch) return draw_from_words(job, *this);
  Ticket ticket = {position};
  run(job, choice, ticket, origin);
}

Position Snapshot::shown_position(const Job& job) const {
  const Unobserved unobserved;
  if (keys) return keys->of_place(position.offset);
  if (origin == Origin::kGeneratorCall) {
    const at::Tensor on_host = state.cpu();
    GeneratorState copy = LockedState(on_host).read();
    return uses_twister(job, choice) ? Position{copy.position.seed, copy.twister.next()}
                                     : copy.position;
  }
  if (!words.defined()) return position;
  const at::Tensor plain = plain_words(words, at::kCPU);
  const auto* word = static_cast<const uint64_t*>(plain.const_data_ptr());
  return {plain.numel() > 0 ? word[0] : 0, plain.numel() > 1 ? word[1] : 0};
}

}  // namespace paddle_rng::ops
