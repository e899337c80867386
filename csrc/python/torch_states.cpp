// What paddle_rng/_sources/torch_seeding.py needs.
#include "torch/sources/torch_states.h"

#include <torch/csrc/Exceptions.h>

#include "python/parts.h"
#include "torch/private_api/internals.h"
#include "torch/sources/shared_sequence.h"
#include "torch/sources/stack.h"

namespace paddle_rng::python {

void define_torch_states(py::module_ module) {
  using namespace ops::torch_states;
  py::class_<Packed>(module, "Packed", py::module_local());
  // Without the GIL, since these may wait for a lock that a long draw holds.
  const auto define = [&](const char* name, auto function) {
    module.def(name, torch::wrap_pybind_function_no_gil(std::move(function)));
  };
  define("pack", pack);
  define("unpack", unpack);
  define("seed", seed);
  define("state_of_cpu", state_of_cpu);
  define("set_state_of_cpu", set_state_of_cpu);
  define("seed_for_state_of_cpu", seed_for_state_of_cpu);
  define("note_seeding_of_all", ops::sharing::note_seeding_of_all);
  define("note_setting_of_a_gpu", ops::sharing::note_setting_of_a_gpu);
  define("is_in_backward", [] { return ops::current_backward_pass() != -1; });
  define("source_unless_torchs", [] {
    const ops::SourcePtr top = ops::stack::top();
    return top->role == ops::Source::kTorch ? nullptr : top;
  });
}

}  // namespace paddle_rng::python
