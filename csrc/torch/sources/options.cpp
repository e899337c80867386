#include "torch/sources/options.h"
#include "torch/sources/stack.h"
#include "torch/sources/state.h"
#include "torch/sources/tape.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops {
namespace {

// In the order of Source::Role.
constexpr struct {
  const char *in_records, *in_errors;
} kRoleNames[] = {{"key", "a key"},
                  {"seed", "a seed"},
                  {"generator", "a torch.Generator"},
                  {"generator", "pr.use"},
                  {"per_sample", "pr.per_sample"},
                  {"pr.seed", "pr.seed"},
                  {"torch", "torch's generator"}};

// `stream` and `card` choose the numbers of a seed or a state. Any other source has its own.
void check_agreement(const SourceOptions& options, const Source& source) {
  if ((!options.stream && !options.card) || options.state || source.role == Source::kPerOpSeed)
    return;
  const char *name = kRoleNames[source.role].in_errors, *stream = name_of(source.choice.stream);
  const auto named = StreamChoice::parse(options.stream.value_or(stream), options.card_sizes());
  TORCH_CHECK_VALUE(named.stream == source.choice.stream, "stream is '", name_of(named.stream),
                    "', but ", name, " gives '", stream,
                    "'. Choose a stream with seed=, pr.seed or a Generator");
  TORCH_CHECK_VALUE(!options.card || named.card_threads() == source.choice.card_threads(),
                    "card is ", *options.card_sizes(), ", but ", name,
                    " has another. Choose a card with seed=, pr.seed or a Generator");
}

// For a key or a per-op seed, which no draw moves.
struct FixedSource : Source {
  FixedSource(Role role, Snapshot&& fixed) : Source(role, fixed.choice), fixed(std::move(fixed)) {}

  void draw(const Job& job, Snapshot* before) override {
    if (before) *before = fixed;
    fixed.draw(job);
  }
  Snapshot snapshot() const override { return fixed; }
  void restore(const Snapshot&) override {}

  const Snapshot fixed;
};

thread_local const Request* recorded_as = nullptr;

}  // namespace

std::atomic<Observer> observer = nullptr;

RecordedAs::RecordedAs(const Request& request) { recorded_as = &request; }
RecordedAs::~RecordedAs() { recorded_as = nullptr; }
const Request* RecordedAs::current() { return recorded_as; }

void SourceOptions::check() const {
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

std::optional<c10::Device> SourceOptions::device() const {
  if (key || state) return (key ? key : state)->device();
  return generator ? std::optional(generator->device()) : std::nullopt;
}

SourcePtr SourceOptions::resolve(c10::Device device) const {
  if (key) return std::make_shared<FixedSource>(Source::kKey, Snapshot{.words = *key});
  if (generator) return torch_source(Source::kGenerator, *generator);
  if (names_no_source()) return stack::top(destination.value_or(device));
  StreamChoice named = StreamChoice::parse(stream.value_or("paddle"), card_sizes());
  if (state) return state_source(Source::kGenerator, named, *state, trusts_state);
  named.per_op_seed = true;
  const Position position = {uint64_t(seed.maybe_as_int().value_or(0)), 0};
  Snapshot fixed = {named, portable::Origin::kSeed, position, or_undefined(seed_tensor)};
  return std::make_shared<FixedSource>(Source::kPerOpSeed, std::move(fixed));
}

StreamChoice SourceOptions::choice() const {
  const SourcePtr source = resolve();
  check_agreement(*this, *source);
  return source->choice;
}

void SourceOptions::draw(const Job& job) const {
  const SourcePtr source = resolve(job.device);
  if (source->is_block()) check_not_capturing(job.device, kKeysComeFromHost);
  const tape::Drawn drawn = {job.request.distribution->domain, job.output.numel()};
  if (const Snapshot* recorded = source->is_pure() ? nullptr : tape::replay(drawn, source)) {
    return recorded->draw(job);
  }
  check_agreement(*this, *source);
  source->choice.check(job.request, job.destination);
  const bool is_taped = !source->is_pure() && tape::is_recording();
  const Observer report = observer && !tape::is_replaying() ? observer.load() : nullptr;
  if (!is_taped && !report) return source->draw(job, nullptr);

  if (report) check_not_capturing(job.device, "pr.record_draws would not see a replay");
  Snapshot before;
  source->draw(job, &before);
  if (is_taped) tape::record(drawn, source, before);
  if (!report) return;
  report(job, kRoleNames[is_for_samples ? Source::kPerSample : source->role].in_records,
         before.choice.of(job), before.shown_position(job));
}

}  // namespace paddle_rng::ops
