#include "torch/sources/source.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#include "torch/checks.h"
#include "torch/private_api/internals.h"
#include "torch/sources/cuda_runtime.h"
#include "torch/sources/global_generator.h"
#include "torch/sources/scope.h"
#include "torch/sources/tape.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops {
namespace {

using portable::Origin;

constexpr StreamChoice kPortable = {Stream::kPortable};

// `stream` and `card` say which numbers a seed or a state gives. Elsewhere they must agree.
StreamChoice agreeing(const Source& source, const StreamChoice& in_force, const char* origin) {
  if (!source.stream && !source.card) return in_force;
  const StreamChoice named =
      StreamChoice::parse(source.stream.value_or(name_of(in_force.stream)), source.card_sizes());
  TORCH_CHECK_VALUE(named.stream == in_force.stream, "stream is '", name_of(named.stream),
                    "', but ", origin, " gives '", name_of(in_force.stream),
                    "'. Choose a stream with seed=, pr.seed or a Generator");
  TORCH_CHECK_VALUE(!source.card || named.card_threads == in_force.card_threads, "card is ",
                    *source.card_sizes(), ", but ", origin,
                    " has another. Choose a card with seed=, "
                    "pr.seed or a Generator");
  return in_force;
}

StreamChoice agreeing_with_global(const Source& source, const std::optional<StreamChoice>& seeded) {
  return agreeing(source, seeded.value_or(kPortable), seeded ? "pr.seed" : "torch's generator");
}

// `words` is a key, or one seed.
void draw_from_words(const Job& job, const StreamChoice& choice, const at::Tensor& words,
                     Origin origin) {
  const c10::Device needed_on = engine_device(job, choice);
  if (words.device() != needed_on) check_not_capturing(job.device, kKeyIsElsewhere);
  const at::Tensor near =
      (words.is_cpu() ? words : words.to(needed_on)).to(at::kLong).resolve_neg().contiguous();
  const auto* word = static_cast<const uint64_t*>(near.const_data_ptr());
  Ticket ticket = {.seed_at = word, .offset_at = origin == Origin::kGiven ? word + 1 : nullptr};
  if (near.is_cpu()) ticket = {ticket.read()};
  run(job, choice, ticket, origin);
}

Ticket take_from_torch(const Job& job, const at::Generator& generator, bool is_global) {
  Ticket ticket;
  if (generator.device().is_cpu()) {
    check_not_capturing(job.device, is_global
                                        ? kKeysComeFromHost
                                        : "the torch.Generator is on the CPU. Use a CUDA one");
    ticket = take_from_cpu_generator(generator, is_global && global::follows_cpu());
  } else if constexpr (kWithCuda) {
    ticket = take_from_cuda_generator(generator, job.calls());
    TORCH_CHECK(!ticket.seed_at || job.device.is_cuda(),
                "a CUDA graph cannot capture a draw on the CPU");
  }
  return ticket;
}

void draw_from_torch_call(const Job& job, Ticket ticket) {
  run(job, kPortable, ticket, Origin::kTorchCall);
}

const at::Generator& followed_generator(const Job& job) {
  return default_generator(global::follows_cpu() ? at::kCPU : job.device);
}

void repeat(const Job& job, const tape::Entry& entry) {
  if (entry.kind == tape::Entry::kTorchCall) {
    draw_from_torch_call(job, {entry.position});
  } else if (entry.kind == tape::Entry::kKey) {
    draw_from_words(job, kPortable, entry.tensor, Origin::kGiven);
  } else {
    draw_from_copy(entry.tensor, job, entry.choice);
  }
}

tape::Use use_of(const Job& job) { return {job.request.distribution->domain, job.output.numel()}; }

void draw_from_state(const Job& job, const StreamChoice& choice, LockedState& state) {
  tape::check_not_in_backward();
  if (!tape::is_recording()) return state.draw(job, choice);
  tape::Entry entry = {tape::Entry::kState, use_of(job)};
  entry.tensor = state.clone();
  entry.choice = choice;
  state.draw(job, choice);
  tape::record(entry);
}

void draw_from_torch(const Job& job, const at::Generator& generator, bool is_global) {
  const auto take = [&] { return take_from_torch(job, generator, is_global); };
  if (!tape::is_recording()) return draw_from_torch_call(job, take());
  tape::Entry entry = {tape::Entry::kTorchCall, use_of(job)};
  entry.generator = generator;
  entry.before = state_of(generator);
  const Ticket ticket = take();
  entry.after = state_of(generator);
  entry.position = ticket.known;
  // Under capture the position is known only at a replay, and backward may be another graph.
  if (ticket.seed_at) {
    entry.kind = tape::Entry::kKey;
    entry.tensor = at::empty({2}, at::TensorOptions(job.device).dtype(at::kLong));
    draw_from_torch_call(Job(key_request(job.device), entry.tensor), ticket);
  }
  repeat(job, entry);
  tape::record(entry);
}

void draw_from_global(const Job& job, const Source& source) {
  const bool seeded = global::visit(job, [&](LockedState& state, const StreamChoice& choice) {
    agreeing_with_global(source, choice).check(job.request, job.device);
    draw_from_state(job, choice, state);
  });
  if (seeded) return;
  agreeing_with_global(source, std::nullopt).check(job.request, job.device);
  tape::check_scope_is_not_lost();
  draw_from_torch(job, followed_generator(job), /*is_global=*/true);
}

// A recomputation has its scope back, so no tape is needed.
void draw_at_next_place(const Job& job, Scope& scope) {
  kPortable.check(job.request, job.device);
  Ticket ticket = {scope.samples->of_place(scope.place++)};
  run(job, kPortable, ticket, Origin::kGiven);
}

Position position_of(const LockedState& state, const Job& job, const StreamChoice& choice) {
  GeneratorState words = state.read();
  return uses_twister(job, choice) ? Position{words.position.seed, words.twister.next()}
                                   : words.position;
}

Position position_of(const at::Tensor& words) {
  const at::Tensor plain = words.to(at::kCPU, at::kLong).resolve_neg().contiguous();
  const auto* word = static_cast<const uint64_t*>(plain.const_data_ptr());
  return {plain.numel() > 0 ? word[0] : 0, plain.numel() > 1 ? word[1] : 0};
}

}  // namespace

void Source::check() const {
  TORCH_CHECK_VALUE(has_seed() + !!seed_tensor + !!key + !!state + !!generator <= 1,
                    "a call takes one source of randomness, but this one has",
                    has_seed() ? c10::str(" seed=", seed) : "", seed_tensor ? " seed_tensor=" : "",
                    key ? " key=" : "", state || generator ? " generator=" : "",
                    state && generator ? " state=" : "");
  if (seed_tensor) {
    check_integers("seed", *seed_tensor);
    TORCH_CHECK_VALUE(seed_tensor->sym_numel() == 1, "seed must have one element, got shape ",
                      seed_tensor->sym_sizes(), ". pr.key makes a batch of keys from several");
  }
  if (key) check_keys(*key);
  if (state) {
    check_state(*state);
    TORCH_CHECK_VALUE(stream, "state needs its Generator's stream too: pass **generator.kwargs()");
  }
  if (generator) {
    TORCH_CHECK_VALUE(generator->device().is_cpu() || (kWithCuda && generator->device().is_cuda()),
                      "this build cannot draw from a torch.Generator on ", generator->device(),
                      ": use one on the CPU");
  }
}

std::optional<c10::Device> Source::device() const {
  if (key || state) return (key ? key : state)->device();
  return generator ? std::optional(generator->device()) : std::nullopt;
}

StreamChoice Source::choice() const {
  if (key) return agreeing(*this, kPortable, "a key");
  if (generator) return agreeing(*this, kPortable, "a torch.Generator");
  if (!state && !is_pure()) {
    const Scope* scope = scope::current();
    if (!scope) return agreeing_with_global(*this, global::choice());
    return scope->samples ? agreeing(*this, kPortable, "pr.per_sample")
                          : agreeing(*this, scope->generator->choice(), "pr.use");
  }
  StreamChoice named = StreamChoice::parse(stream.value_or("paddle"), card_sizes());
  named.per_op_seed = !state;
  return named;
}

void Source::draw(const Job& job) const {
  if (is_global() && scope::is_per_sample()) return draw_at_next_place(job, *scope::current());
  if (!is_pure()) {
    if (const auto entry = tape::replay(use_of(job))) {
      return repeat(job, *entry);
    }
    if (!state && !generator) return draw_from_global(job, *this);
  }
  const StreamChoice given = choice();
  given.check(job.request, job.device);
  if (key && key->dim() > 1) {
    Ticket unused;
    return run(job, given, unused, Origin::kGiven);
  }
  if (key) return draw_from_words(job, given, *key, Origin::kGiven);
  if (seed_tensor) return draw_from_words(job, given, *seed_tensor, Origin::kSeed);
  if (generator) {
    // torch's checkpoint restores only its default generators.
    if (*generator != default_generator(generator->device())) tape::check_not_in_backward();
    return draw_from_torch(job, *generator, /*is_global=*/false);
  }
  if (state) {
    LockedState locked(*state);
    if (!is_traced) locked.check_intact();
    return draw_from_state(job, given, locked);
  }
  Ticket ticket = {{uint64_t(seed.expect_int()), 0}};
  run(job, given, ticket, Origin::kSeed);
}

Position Source::position(const Job& job) const {
  const Unobserved unobserved;
  if (key || seed_tensor) return position_of(key ? *key : *seed_tensor);
  if (has_seed()) return {uint64_t(seed.expect_int()), 0};
  if (state) return position_of(LockedState(*state), job, choice());
  if (generator) return take_from_torch(job, generator->clone(), /*is_global=*/false).known;
  if (const Scope* scope = scope::current()) return scope->samples->of_place(scope->place);
  Position position;
  const bool seeded = global::visit(job, [&](LockedState& state, const StreamChoice& choice) {
    position = position_of(state, job, choice);
  });
  if (seeded) return position;
  return take_from_torch(job, followed_generator(job).clone(), /*is_global=*/true).known;
}

bool is_beyond_cuda_graphs() {
  return scope::current() || (global::follows_cpu() && !global::choice());
}

}  // namespace paddle_rng::ops
