#include "ops/core/source.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/utils/device_lazy_init.h>

#include "launch/cuda/runtime.h"
#include "ops/core/checks.h"
#include "ops/core/global_generator.h"
#include "ops/core/tape.h"
#include "ops/core/torch_generator.h"

namespace paddle_rng::ops {
namespace {

using portable::Domain;

constexpr Numbers kPortable = {Stream::kPortable};

// `stream` and `card` say which numbers a seed or a state gives. Elsewhere they must agree.
Numbers agreeing(const Source& source, const Numbers& in_force, const char* origin) {
  if (!source.stream && !source.card) return in_force;
  const Numbers named =
      Numbers::parse(source.stream.value_or(name_of(in_force.stream)), source.card);
  TORCH_CHECK_VALUE(named.stream == in_force.stream, "stream is '", name_of(named.stream),
                    "', but ", origin, " gives '", name_of(in_force.stream),
                    "'. Choose a stream with seed=, pr.seed or a Generator");
  TORCH_CHECK_VALUE(!source.card || named.card_threads == in_force.card_threads, "card is ",
                    *source.card, ", but ", origin,
                    " has another. Choose a card with seed=, "
                    "pr.seed or a Generator");
  return in_force;
}

Numbers agreeing_with_global(const Source& source, const std::optional<Numbers>& seeded) {
  return agreeing(source, seeded.value_or(kPortable), seeded ? "pr.seed" : "torch's generator");
}

// `words` is a key, or one seed.
void draw_from_words(const Job& job, const Numbers& numbers, const at::Tensor& words,
                     Domain origin) {
  const c10::Device needed_on = engine_device(job, numbers);
  if (words.device() != needed_on) {
    check_not_capturing(job.device,
                        "the key or seed tensor is on another device, where a replay "
                        "would not read it. Move it to the output's device");
  }
  const at::Tensor near =
      (words.is_cpu() ? words : words.to(needed_on)).to(at::kLong).resolve_neg().contiguous();
  const auto* word = static_cast<const uint64_t*>(near.const_data_ptr());
  Ticket ticket = {.seed_at = word, .offset_at = origin == Domain::kGiven ? word + 1 : nullptr};
  if (near.is_cpu()) ticket = {ticket.read()};
  run(job, numbers, ticket, origin);
}

Ticket take_from_torch(const Job& job, const at::Generator& generator) {
  Ticket ticket;
  if (generator.device().is_cpu()) {
    check_not_capturing(job.device, "the torch.Generator is on the CPU. Use a CUDA one");
    ticket = take_from_cpu_generator(generator);
  } else if constexpr (kWithCuda) {
    ticket = take_from_cuda_generator(generator);
    TORCH_CHECK(!ticket.seed_at || job.device.is_cuda(),
                "a CUDA graph cannot capture a draw on the CPU");
  }
  return ticket;
}

void draw_from_torch_call(const Job& job, Ticket ticket) {
  run(job, kPortable, ticket, Domain::kTorchCall);
}

const at::Generator& torch_default(c10::Device device) {
  // Until Python has started CUDA, it only queues what torch.manual_seed gives it.
  static std::atomic<bool> cuda_started = false;
  if (device.is_cuda() && !cuda_started) {
    torch::utils::device_lazy_init(at::kCUDA);
    cuda_started = true;
  }
  return at::globalContext().defaultGenerator(device);
}

void repeat(const Job& job, const tape::Entry& entry) {
  if (entry.kind == tape::Entry::kTorchCall) {
    draw_from_torch_call(job, {entry.position});
  } else if (entry.kind == tape::Entry::kKey) {
    draw_from_words(job, kPortable, entry.tensor, Domain::kGiven);
  } else {
    draw_from_copy(entry.tensor, job, entry.numbers);
  }
}

tape::Entry entry_for(const Job& job, tape::Entry::Kind kind) {
  return {kind, job.draw.distribution, job.draw.arrays.count};
}

void draw_from_state(const Job& job, const Numbers& numbers, LockedState& state) {
  tape::check_not_in_backward();
  if (!tape::is_recording()) return state.draw(job, numbers);
  tape::Entry entry = entry_for(job, tape::Entry::kState);
  entry.tensor = state.clone();
  entry.numbers = numbers;
  state.draw(job, numbers);
  tape::record(entry);
}

void draw_from_torch(const Job& job, const at::Generator& generator) {
  if (!tape::is_recording()) return draw_from_torch_call(job, take_from_torch(job, generator));
  tape::Entry entry = entry_for(job, tape::Entry::kTorchCall);
  entry.generator = generator;
  entry.before = state_of(generator);
  const Ticket ticket = take_from_torch(job, generator);
  entry.after = state_of(generator);
  entry.position = ticket.known;
  // Under capture the position is known only at a replay, and backward may be another graph.
  if (ticket.seed_at) {
    entry.kind = tape::Entry::kKey;
    entry.tensor = at::empty({2}, at::TensorOptions(job.device).dtype(at::kLong));
    const Draw key = {.distribution = Distribution::kKey,
                      .arrays = {at::kLong, 2, entry.tensor.data_ptr()}};
    draw_from_torch_call({key, job.device}, ticket);
  }
  repeat(job, entry);
  tape::record(entry);
}

void draw_from_global(const Job& job, const Source& source) {
  const bool seeded = global::visit(job, [&](LockedState& state, const Numbers& numbers) {
    agreeing_with_global(source, numbers).check(job.draw, job.device);
    draw_from_state(job, numbers, state);
  });
  if (seeded) return;
  agreeing_with_global(source, std::nullopt).check(job.draw, job.device);
  draw_from_torch(job, torch_default(job.device));
}

}  // namespace

void check_keys(const at::Tensor& keys) {
  check_strided("key", keys);
  TORCH_CHECK_VALUE(keys.scalar_type() == at::kLong && keys.dim() > 0 && keys.sym_size(-1) == 2,
                    "key must be two int64 words, from pr.key, pr.split or pr.fold_in, got a ",
                    name_of(keys.scalar_type()), " tensor of shape ", keys.sym_sizes());
}

void Source::check() const {
  const bool has_seed = seed != 0;
  TORCH_CHECK_VALUE(has_seed + !!seed_tensor + !!key + !!state + !!generator <= 1,
                    "a call takes one source of randomness, but this one has",
                    has_seed ? c10::str(" seed=", seed) : "", seed_tensor ? " seed_tensor=" : "",
                    key ? " key=" : "", state || generator ? " generator=" : "",
                    state && generator ? " state=" : "");
  if (seed_tensor) check_one_integer("seed", *seed_tensor);
  if (key) {
    check_keys(*key);
    TORCH_CHECK_VALUE(key->dim() == 1, "key must be one key, got shape ", key->sym_sizes(),
                      ". torch.vmap maps over a batch of keys");
  }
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

Numbers Source::numbers() const {
  if (key) return agreeing(*this, kPortable, "a key");
  if (generator) return agreeing(*this, kPortable, "a torch.Generator");
  if (!state && !is_pure()) return agreeing_with_global(*this, global::numbers());
  Numbers named = Numbers::parse(stream.value_or("paddle"), card);
  named.per_op_seed = !state;
  return named;
}

void Source::draw(const Job& job) const {
  if (!is_pure()) {
    if (const auto entry = tape::replay(job.draw.distribution, job.draw.arrays.count)) {
      return repeat(job, *entry);
    }
    if (!state && !generator) return draw_from_global(job, *this);
  }
  const Numbers given = numbers();
  given.check(job.draw, job.device);
  if (key) return draw_from_words(job, given, *key, Domain::kGiven);
  if (seed_tensor) return draw_from_words(job, given, *seed_tensor, Domain::kSeed);
  if (generator) {
    // torch's checkpoint restores only its default generators.
    if (*generator != torch_default(job.device)) tape::check_not_in_backward();
    return draw_from_torch(job, *generator);
  }
  if (state) {
    LockedState locked(*state);
    if (!is_traced) locked.check_intact();
    return draw_from_state(job, given, locked);
  }
  Ticket ticket = {{uint64_t(seed.expect_int()), 0}};
  run(job, given, ticket, Domain::kSeed);
}

}  // namespace paddle_rng::ops
