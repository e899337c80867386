// Gives C++ the Python functions that it calls. Their modules keep them alive.
#include "python/parts.h"
#include "torch/attention/triton.h"
#include "torch/sources/options.h"
#include "torch/sources/sample_keys.h"
#include "torch/sources/torch_generator.h"
#include "torch/take_over/take_over.h"

namespace paddle_rng::python {
namespace {

// A callable that takes the GIL, and calls the function with `first` and then its own arguments.
template <class Result>
auto calling(py::handle function, auto... first) {
  return [=](const auto&... rest) {
    const py::gil_scoped_acquire gil;
    return function(first..., rest...).template cast<Result>();
  };
}

void set_hooks(py::handle is_compiling) {
  ops::routes::python.is_compiling = calling<bool>(is_compiling);
  ops::routes::python.warn = [](const std::string& message) {
    const py::gil_scoped_acquire gil;
    py::module_::import("warnings").attr("warn")(message);
  };
}

// The functions of paddle_rng/_attention/hooks.py.
void set_attention_hooks(py::handle can_fuse, py::handle on_dtensors, py::handle call_triton) {
  using Fields = std::tuple<std::string, std::string, int, int, int, int, int, std::vector<int>>;
  ops::routes::python.can_fuse = calling<bool>(can_fuse);
  ops::routes::python.on_dtensors = calling<std::optional<at::Tensor>>(on_dtensors);
  ops::triton::python.interpret = calling<void>(call_triton, "interpret");
  ops::triton::python.compile = [=](const auto&... all) {
    return std::apply([](auto... fields) { return ops::triton::Kernel{fields...}; },
                      calling<Fields>(call_triton, "compile_on")(all...));
  };
}

// How the request holds the samples of the block in force: the arguments of _samples_in, in
// paddle_rng/_sources/records.py.
py::object samples_in(const ops::Request& request) {
  const std::shared_ptr<ops::SampleKeys> keys = ops::sample_keys_in_force();
  py::list samples;
  for (const auto& [id, repeat, row, first_token, first_position] : keys->samples->list) {
    samples.append(py::make_tuple(id, repeat, row, first_token, first_position));
  }
  const std::optional<ops::Reading> reading = keys->read(request);
  if (!reading) return py::make_tuple(samples);
  const bool shows_input = request.distribution->reads_input() && !request.region &&
                           !ops::Hinting::current().offsets.defined();
  const auto shape = c10::asIntArrayRefUnchecked(request.shape);
  return py::make_tuple(samples, shape.vec(), reading->inner, reading->rows, reading->tokens,
                        reading->has_keys_last,
                        shows_input ? std::optional(request.tensors[0]) : std::nullopt);
}

py::handle on_draw;

void report_draw(const ops::Job& job, const char* source, ops::Stream stream, Position position) {
  const py::gil_scoped_acquire gil;
  const ops::Request* const stands_for = ops::RecordedAs::current();
  const ops::Request& request = stands_for ? *stands_for : job.request;
  const c10::SymDimVector shape = request.output_shape();
  on_draw(request.distribution->public_name(), c10::asIntArrayRefUnchecked(shape).vec(),
          request.dtype, job.destination, source, name_of(stream),
          std::pair(position.seed, position.offset),
          source == std::string_view("per_sample") ? samples_in(request) : py::none());
}

// Adds or removes one pr.record_draws block. The GIL guards the count.
void observe_draws(py::handle callback, bool observes) {
  static int blocks = 0;
  on_draw = callback;
  ops::observer = (blocks += observes ? 1 : -1) > 0 ? report_draw : nullptr;
}

}  // namespace

void define_hooks(py::module_ module) {
  ops::pending_cuda_start = [] {
    const py::gil_scoped_acquire gil;
    py::module_::import("torch.cuda").attr("init")();
  };
  ops::ask_for_amd_card = [](c10::Device device) {
    const py::gil_scoped_acquire gil;
    const py::module_ cards = py::module_::import("paddle_rng._extension.cards");
    return cards.attr("card_at_hand")(device, "paddle_hip").cast<std::optional<ops::CardSizes>>();
  };
  module.def("set_hooks", set_hooks);
  module.def("set_attention_hooks", set_attention_hooks);
  module.def("observe_draws", observe_draws);
}

}  // namespace paddle_rng::python
