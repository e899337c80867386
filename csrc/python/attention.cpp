// Hands the functions of paddle_rng/_attention/hooks.py to the attention route.
#include "python/parts.h"
#include "torch/attention/triton.h"
#include "torch/take_over/take_over.h"

namespace paddle_rng::python {
namespace {

namespace triton = ops::triton;

py::handle can_fuse, on_dtensors, call_triton;  // Their module keeps them alive.

template <class Result, class... Arguments>
Result with_gil(py::handle function, const Arguments&... arguments) {
  const py::gil_scoped_acquire gil;
  return function(arguments...).template cast<Result>();
}

triton::Kernel compile(c10::Device device, const char* name,
                       const triton::ByParameter<std::string>& kinds, triton::Facts facts) {
  using Fields = std::tuple<std::string, std::string, int, int, int, int, int, std::vector<int>>;
  return std::apply([](auto... fields) { return triton::Kernel{fields...}; },
                    with_gil<Fields>(call_triton, "compile_on", device, name, kinds, facts));
}

void set_attention_hooks(py::handle fusing_test, py::handle sharded, py::handle into_triton) {
  can_fuse = fusing_test;
  on_dtensors = sharded;
  call_triton = into_triton;
  ops::routes::set_attention_hooks(
      {[](const std::vector<at::Tensor>& tensors) { return with_gil<bool>(can_fuse, tensors); },
       [](auto... all) { return with_gil<std::optional<at::Tensor>>(on_dtensors, all...); }});
  triton::set_hooks({compile, [](const char* name, const auto& values, auto... rest) {
                       with_gil<void>(call_triton, "interpret", name, values, rest...);
                     }});
}

}  // namespace

void define_attention(py::module_ module) {
  module.def("set_attention_hooks", set_attention_hooks);
}

}  // namespace paddle_rng::python
