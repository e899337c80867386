// What the Python package needs besides operators: seeding, saving and taping. These are plain
// functions because no torch mode should see, trace or cache them.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "core/launch/cpu/isa.h"
#include "core/portable/fingerprint.h"
#include "python/direct_call.h"
#include "torch/dispatch/call.h"
#include "torch/sources/cuda_runtime.h"
#include "torch/sources/global_generator.h"
#include "torch/sources/named_generators.h"
#include "torch/sources/tape.h"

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

struct Tape {
  std::shared_ptr<ops::tape::Tape> entries = std::make_shared<ops::tape::Tape>();
};

}  // namespace
}  // namespace paddle_rng::python

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  using namespace paddle_rng;
  using namespace paddle_rng::python;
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
  define("get_global", get_global);
  define("add_named", ops::named::add);
  define("allow_in_backward", ops::tape::allow_in_backward);
  define("is_replaying", ops::tape::is_replaying);
  define("portable_fingerprint", portable::fingerprint);
  define("sampler_names", [] { return ops::sampler_names(); });
  define("isa", cpu::isa_name);
  module.attr("has_cuda") = kWithCuda;
  module.def("direct_calls", direct_calls);
  py::class_<Tape>(module, "Tape", py::module_local())
      .def(py::init())
      .def("begin", [](const Tape& tape, bool replay) { ops::tape::begin(tape.entries, replay); })
      .def_static("end", ops::tape::end);
}
