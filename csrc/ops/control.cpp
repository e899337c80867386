// What the Python package needs besides operators: seeding, saving and taping. These are class
// methods because no torch mode should see, trace or cache them.
#include <torch/custom_class.h>

#include "launch/cpu/isa.h"
#include "launch/cuda/runtime.h"
#include "ops/core/global_generator.h"
#include "ops/core/named_generators.h"
#include "ops/core/tape.h"

namespace paddle_rng::ops {
namespace {

using CardArgument = std::optional<std::vector<int64_t>>;

Numbers parse_numbers(const std::string& stream, const CardArgument& card) {
  return Numbers::parse(stream, card ? at::OptionalIntArrayRef(*card) : std::nullopt);
}

struct Control : torch::CustomClassHolder {
  static void check_numbers(std::string stream, CardArgument card) { parse_numbers(stream, card); }

  static at::Tensor seeded_state(int64_t seed) {
    GeneratorState state;
    state.seed(seed);
    return tensor_of(state);
  }

  static bool is_valid_state(at::Tensor state) {
    const GeneratorState words = LockedState(state).read();
    return words.arrivals == 0 && words.twister.is_valid();
  }

  static at::Tensor read_state(at::Tensor state) { return tensor_of(LockedState(state).read()); }

  static void write_state(at::Tensor state, at::Tensor from) {
    const GeneratorState words = LockedState(from).read();
    LockedState(state).write(words);
  }

  static int64_t next_word(at::Tensor state) { return LockedState(state).next_word(); }

  static bool set_global(std::string stream, CardArgument card, at::Tensor state,
                         std::vector<int64_t> cuda_offsets) {
    const GeneratorState words = LockedState(state).read();
    return global::set({parse_numbers(stream, card), words, std::move(cuda_offsets)});
  }

  static bool follow_torch() { return global::set({}); }

  static std::tuple<at::Tensor, std::vector<int64_t>> get_global() {
    const global::Snapshot snapshot = global::get();
    return {tensor_of(snapshot.state), snapshot.cuda_offsets};
  }

  static void add_named(std::string name, at::Tensor state) { named::add(name, state); }
  static std::string isa() { return cpu::isa_name(); }
  static bool has_cuda() { return kWithCuda; }
};

struct TapeHolder : torch::CustomClassHolder {
  std::shared_ptr<tape::Tape> entries = std::make_shared<tape::Tape>();

  void begin(bool replay) { tape::begin(entries, replay); }
  void end() { tape::end(); }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  library.class_<Control>("_Control")
      .def_static("check_numbers", Control::check_numbers)
      .def_static("seeded_state", Control::seeded_state)
      .def_static("is_valid_state", Control::is_valid_state)
      .def_static("read_state", Control::read_state)
      .def_static("write_state", Control::write_state)
      .def_static("next_word", Control::next_word)
      .def_static("set_global", Control::set_global)
      .def_static("follow_torch", Control::follow_torch)
      .def_static("get_global", Control::get_global)
      .def_static("add_named", Control::add_named)
      .def_static("allow_in_backward", tape::allow_in_backward)
      .def_static("isa", Control::isa)
      .def_static("has_cuda", Control::has_cuda);
  library.class_<TapeHolder>("_Tape")
      .def(torch::init<>())
      .def("begin", &TapeHolder::begin)
      .def("end", &TapeHolder::end);
}

}  // namespace paddle_rng::ops
