// What the Python package needs besides operators: seeding, states, blocks and tapes. These are
// plain functions because no torch mode should see, trace or cache them.

#include "core/launch/cpu/isa.h"
#include "core/portable/fingerprint.h"
#include "python/parts.h"
#include "torch/dispatch/call.h"
#include "torch/sources/backward.h"
#include "torch/sources/global_source.h"
#include "torch/sources/named_generators.h"
#include "torch/sources/sample_keys.h"
#include "torch/sources/shared_sequence.h"
#include "torch/sources/stack.h"
#include "torch/sources/state.h"
#include "torch/sources/tape.h"
#include "torch/take_over/take_over.h"

namespace paddle_rng::python {
namespace {

using ops::LockedState;

bool is_valid_state(const at::Tensor& state) {
  const GeneratorState words = LockedState(state).read();
  return words.arrivals == 0 && words.twister.is_valid();
}

at::Tensor read_state(const at::Tensor& state) {
  GeneratorState words;
  ops::with_locked(state, [&](LockedState& locked) { words = locked.read(); });
  return ops::tensor_of(words);
}

uint64_t next_word(const at::Tensor& state) {
  const auto take = [&] {
    ops::Snapshot word;
    ops::with_locked(state, [&](LockedState& locked) { word.position.seed = locked.next_word(); });
    return word;
  };
  return ops::tape::value(ops::tape::kForWord, take).position.seed;
}

bool set_global(const std::string& stream, const Card& card, const at::Tensor& state,
                const std::vector<int64_t>& cuda_offsets) {
  return ops::global::set(ops::Snapshot{
      .choice = parse_choice(stream, card), .state = state, .cuda_offsets = cuda_offsets});
}

Card card_of(const ops::StreamChoice& choice) {
  return choice.card[0] > 0 ? Card({choice.card[0], choice.card[1]}) : std::nullopt;
}

// The arguments of set_global, or nothing while the global source follows torch.
auto get_global() {
  const ops::SourcePtr source = ops::global::source();
  const ops::Snapshot now = source->snapshot();
  const std::tuple parts(name_of(now.choice.stream), card_of(now.choice), now.state,
                         now.cuda_offsets);
  return source->role == ops::Source::kGlobalSeed ? std::optional(parts) : std::nullopt;
}

// The arguments of pr.seed, or nothing while the global source follows torch.
std::optional<std::tuple<int64_t, const char*, Card>> seeding() {
  const auto seeded = ops::global::seeding();
  if (!seeded) return std::nullopt;
  return {{seeded->second, name_of(seeded->first.stream), card_of(seeded->first)}};
}

// The fields of SourceInForce, in paddle_rng/_compiler/guards.py.
std::tuple<const char*, bool, bool, bool, bool> source_in_force() {
  const ops::SourcePtr top = ops::stack::top();
  const bool follows_cpu = top->role == ops::Source::kTorch && ops::global::follows_cpu();
  const bool is_per_sample = top->role == ops::Source::kPerSample;
  const ops::BatchShape batch =
      is_per_sample ? top->snapshot().keys->samples->shape : ops::BatchShape{};
  return {name_of(top->choice.stream), top->is_block() || follows_cpu, is_per_sample,
          batch.length.has_value(), batch.batch_axis == 1};
}

bool reads_input(const std::string& name) {
  return portable::distribution_named(name).reads_input();
}

// The operator's arguments, in order, each with a type such as "Optional[List[int]]".
auto declared_types(const std::string& name) {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "");
  std::vector<std::pair<std::string, std::string>> types;
  for (const c10::Argument& argument : op.schema().arguments()) {
    types.emplace_back(argument.name(), argument.real_type()->annotation_str());
  }
  return types;
}

}  // namespace
}  // namespace paddle_rng::python

PYBIND11_MODULE(PADDLE_RNG_MODULE_NAME, module) {
  using namespace paddle_rng;
  using namespace paddle_rng::python;
  const auto define = definer_for(module);
  define("check_stream",
         [](const std::string& name, const Card& card) { parse_choice(name, card); });
  define("seeded_state", ops::seeded_state);
  define("is_valid_state", is_valid_state);
  define("read_state", read_state);
  define("write_state", ops::write_state);
  define("next_word", next_word);
  define("set_global", set_global);
  define("follow_torch", [] { return ops::global::set(std::nullopt); });
  define("seeding", seeding);
  define("follow_cpu", ops::global::follow_cpu);
  define("follows_cpu", ops::global::follows_cpu);
  define("source_in_force", source_in_force);
  define("reads_input", reads_input);
  define("declared_types", declared_types);
  define("release", ops::routes::release);
  define("is_taken_over", ops::sharing::is_taken_over);
  module.def("take_over", torch::wrap_pybind_function(ops::routes::take_over));
  define("get_global", get_global);
  define("add_named", ops::named::add);
  define("allow_in_backward", ops::backward::allow_draws);
  define("explain_missing_tapes", ops::backward::explain_missing_tapes);
  define("is_replaying", ops::tape::is_replaying);
  module.def("entries_so_far", ops::tape::entries_so_far);
  define("pass_over", ops::tape::pass_over);
  define("portable_fingerprint", portable::fingerprint);
  define("sampler_names", [] { return ops::sampler_names(); });
  define("isa", cpu::isa_name);
  module.attr("has_cuda") = kWithCuda;
  define_stream_constants(module.def_submodule("stream_constants"));
  module.def("direct_calls", direct_calls);
  define_hooks(module);
  define_blocks(module);
  define_torch_states(module.def_submodule("torch_states"));
  py::class_<ops::tape::Tape, std::shared_ptr<ops::tape::Tape>>(module, "Tape", py::module_local())
      .def(py::init())
      .def("begin", ops::tape::begin)
      .def("end", ops::tape::end);
}
