// What the Python package needs besides operators: seeding, saving and taping. These are plain
// functions because no torch mode should see, trace or cache them.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "core/launch/cpu/isa.h"
#include "core/portable/fingerprint.h"
#include "python/direct_call.h"
#include "python/stream_constants.h"
#include "torch/dispatch/call.h"
#include "torch/sources/cuda_runtime.h"
#include "torch/sources/global_generator.h"
#include "torch/sources/named_generators.h"
#include "torch/sources/observer.h"
#include "torch/sources/tape.h"
#include "torch/sources/torch_generator.h"
#include "torch/take_over/take_over.h"

namespace paddle_rng::python {
namespace {

using ops::LockedState;
using Card = std::optional<std::vector<int64_t>>;

ops::StreamChoice parse_choice(const std::string& stream, const Card& card) {
  return ops::StreamChoice::parse(stream, card ? at::OptionalIntArrayRef(*card) : std::nullopt);
}

void check_stream(const std::string& stream, const Card& card) { parse_choice(stream, card); }

at::Tensor seeded_state(int64_t seed) {
  GeneratorState state;
  state.seed(seed);
  return ops::tensor_of(state);
}

bool is_valid_state(const at::Tensor& state) {
  const GeneratorState words = LockedState(state).read();
  return words.arrivals == 0 && words.twister.is_valid();
}

at::Tensor read_state(const at::Tensor& state) { return ops::tensor_of(LockedState(state).read()); }

void write_state(const at::Tensor& state, const at::Tensor& from) {
  const GeneratorState words = LockedState(from).read();
  LockedState(state).write(words);
}

uint64_t next_word(const at::Tensor& state) {
  return ops::tape::take_word([&] { return LockedState(state).next_word(); });
}

bool set_global(const std::string& stream, const Card& card, const at::Tensor& state,
                const std::vector<int64_t>& cuda_offsets) {
  const GeneratorState words = LockedState(state).read();
  return ops::global::set({parse_choice(stream, card), words, cuda_offsets});
}

bool follow_torch() { return ops::global::set({}); }

std::pair<at::Tensor, std::vector<int64_t>> get_global() {
  const ops::global::Snapshot snapshot = ops::global::get();
  return {ops::tensor_of(snapshot.state), snapshot.cuda_offsets};
}

void enter_per_sample(int64_t first_word, int64_t second_word, const at::Tensor& ids) {
  const portable::Key key = {uint64_t(first_word), uint64_t(second_word)};
  ops::scope::enter({.samples = std::make_shared<ops::SampleKeys>(key, ids)});
}

void enter_generator(const at::Tensor& state, const std::string& stream, const Card& card) {
  // The name has to outlive the call.
  ops::Source source = {.stream = name_of(parse_choice(stream, card).stream), .state = state};
  if (card) source.card.emplace(*card);
  ops::scope::enter({source});
}

void enter_torch_generator(const at::Generator& generator) {
  const ops::Source source = {.generator = generator};
  source.check();
  ops::scope::enter({source});
}

// All about the global source that decides what a compiled graph must look like.
const char* graph_kind() {
  if (!ops::is_beyond_cuda_graphs()) return "any";
  if (ops::scope::is_per_sample()) return "per sample";
  return ops::Source().choice().stream == ops::Stream::kPortable ? "keys" : "scoped";
}

// Python functions that C++ calls. They are never freed, as the interpreter may be gone by then.
py::handle on_draw, is_compiling, fused_attention;

void observe_draws(py::object callback) {
  if (callback.is_none()) return ops::observer::set(nullptr);
  on_draw = callback.release();
  ops::observer::set([](const ops::observer::Sighting& seen) {
    const py::gil_scoped_acquire gil;
    const at::Tensor& output = seen.job.output;
    on_draw(seen.job.request.distribution->name, output.sizes().vec(), output.scalar_type(),
            output.device(), seen.source, name_of(seen.stream), seen.position.seed,
            seen.position.offset);
  });
}

auto take_over(bool exact_attention, py::object compiler_test, py::object attention) {
  is_compiling = compiler_test.release();
  fused_attention = attention.release();
  const auto ask = [] {
    const py::gil_scoped_acquire gil;
    return is_compiling().cast<bool>();
  };
  const auto warn = [](const std::string& message) {
    const py::gil_scoped_acquire gil;
    py::module_::import("warnings").attr("warn")(message);
  };
  const auto attend = [](auto... arguments) {
    const py::gil_scoped_acquire gil;
    return fused_attention(arguments...).template cast<std::optional<at::Tensor>>();
  };
  return ops::routes::take_over(exact_attention, {ask, warn, attend});
}

struct Tape {
  std::shared_ptr<ops::tape::Tape> entries = std::make_shared<ops::tape::Tape>();
};

}  // namespace
}  // namespace paddle_rng::python

PYBIND11_MODULE(PADDLE_RNG_MODULE_NAME, module) {
  using namespace paddle_rng;
  using namespace paddle_rng::python;
  ops::before_first_cuda_draw([] {
    const py::gil_scoped_acquire gil;
    py::module_::import("torch.cuda").attr("init")();
  });
  // Without the GIL, since these may wait for a lock that a long draw holds.
  const auto define = [&](const char* name, auto function) {
    module.def(name, torch::wrap_pybind_function_no_gil(std::move(function)));
  };
  define("check_stream", check_stream);
  define("seeded_state", seeded_state);
  define("is_valid_state", is_valid_state);
  define("read_state", read_state);
  define("write_state", write_state);
  define("next_word", next_word);
  define("set_global", set_global);
  define("follow_torch", follow_torch);
  define("follow_cpu", ops::global::follow_cpu);
  define("follows_cpu", ops::global::follows_cpu);
  define("enter_per_sample", enter_per_sample);
  define("enter_generator", enter_generator);
  define("enter_torch_generator", enter_torch_generator);
  define("leave_scope", ops::scope::leave);
  define("graph_kind", graph_kind);
  define("stream_in_force", [] { return name_of(ops::Source().choice().stream); });
  define("release", ops::routes::release);
  module.def("take_over", torch::wrap_pybind_function(take_over));
  module.def("observe_draws", observe_draws);
  define("get_global", get_global);
  define("add_named", ops::named::add);
  define("allow_in_backward", ops::tape::allow_in_backward);
  define("is_replaying", ops::tape::is_replaying);
  define("portable_fingerprint", portable::fingerprint);
  define("sampler_names", [] { return ops::sampler_names(); });
  define("isa", cpu::isa_name);
  module.attr("has_cuda") = kWithCuda;
  define_stream_constants(module.def_submodule("stream_constants"));
  module.def("direct_calls", direct_calls);
  py::class_<Tape>(module, "Tape", py::module_local())
      .def(py::init())
      .def("begin", [](const Tape& tape, bool replay) { ops::tape::begin(tape.entries, replay); })
      .def("end", [](const Tape& tape) { ops::tape::end(tape.entries); });
}
