// What paddle_rng/_sources/torch_seeding.py needs.
#include "torch/sources/torch_states.h"

#include <ATen/CPUGeneratorImpl.h>

#include "python/parts.h"
#include "torch/private_api/internals.h"
#include "torch/sources/shared_sequence.h"
#include "torch/sources/stack.h"
#include "torch/sources/tape.h"

namespace paddle_rng::python {

void define_torch_states(py::module_ module) {
  using namespace ops::torch_states;
  py::class_<Packed>(module, "Packed", py::module_local());
  const auto define = definer_for(module);
  define("pack", pack);
  define("unpack", unpack);
  define("seed", seed);
  // pybind11 takes over a microsecond to make a null pointer of None, and none to make an optional.
  using OptionalSource = std::optional<ops::SourcePtr>;
  define("state_of_cpu", [](OptionalSource source, int gpus) {
    return state_of_cpu(source.value_or(nullptr), gpus);
  });
  define("set_state_of_cpu", [](const at::Tensor& state, OptionalSource source) {
    return set_state_of_cpu(state, source.value_or(nullptr));
  });
  define("holds_kind_of", holds_kind_of);
  define("seed_for_state_of_cpu", seed_for_state_of_cpu);
  // It moves a CPU generator on, but is no draw: no record or tape has it.
  define("next_word", [](at::Generator generator) {
    const std::lock_guard lock(generator.mutex());
    return at::check_generator<at::CPUGeneratorImpl>(generator)->random64();
  });
  define("note_seeding_of_all", ops::sharing::note_seeding_of_all);
  define("note_seeding_of_a_gpu",
         [](uint64_t seed) { ops::sharing::note_setting_of_a_gpu(seed, true); });
  define("note_setting_of_a_gpu", [](const at::Tensor& state) {
    // A state begins with its seed. Before CUDA starts, torch has not checked it yet.
    uint64_t seed = 0;
    if (state.is_cpu() && state.is_contiguous() && state.nbytes() >= sizeof(seed)) {
      std::memcpy(&seed, state.const_data_ptr(), sizeof(seed));
    }
    ops::sharing::note_setting_of_a_gpu(seed, false);
  });
  define("note_saving_of_gpus", [](int count) { ops::sharing::partners(count); });
  py::enum_<ops::tape::Steering>(module, "Steering", py::module_local())
      .value("saving", ops::tape::Steering::kSaving)
      .value("seeding", ops::tape::Steering::kSeeding)
      .value("setting", ops::tape::Steering::kSetting);
  define("note_steering", [](ops::tape::Steering steering, OptionalSource source) {
    ops::tape::note_steering(steering, source.value_or(nullptr));
  });
  define("is_taping", [] { return ops::tape::is_recording() || ops::tape::is_replaying(); });
  define("is_in_backward", [] { return ops::current_backward_pass() != -1; });
  define("source_unless_torchs", [] {
    const ops::SourcePtr top = ops::stack::top();
    return top->role == ops::Source::kTorch ? nullptr : top;
  });
}

}  // namespace paddle_rng::python
