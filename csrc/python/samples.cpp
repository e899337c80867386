// The sources that have a key, and what Python needs to know of pr.per_sample's samples.
#include "python/parts.h"
#include "torch/dispatch/traced.h"
#include "torch/sources/place_source.h"
#include "torch/take_over/take_over.h"

namespace paddle_rng::python {
namespace {

using ops::SampleOptions;
using ops::Source;

ops::SourcePtr keyed_source(std::pair<int64_t, int64_t> key,
                            std::optional<std::shared_ptr<ops::Samples>> samples,
                            Source::WithoutTakeOver without_take_over) {
  if (without_take_over != Source::kLeft) ops::routes::watch();
  const portable::Key words = {uint64_t(key.first), uint64_t(key.second)};
  const auto keys = std::make_shared<ops::SampleKeys>(words, samples.value_or(nullptr));
  return ops::source_of_places(keys, without_take_over);
}

std::shared_ptr<ops::Samples> make_samples(const at::Tensor& ids,
                                           const std::optional<at::Tensor>& positions,
                                           std::optional<int> batch_axis, int repeats,
                                           bool shares_others, uint64_t batch_label,
                                           bool may_be_augmentation) {
  const SampleOptions options = {batch_axis, SampleOptions::Repeats(repeats), shares_others,
                                 batch_label, may_be_augmentation};
  return std::make_shared<ops::Samples>(ids, positions, options);
}

py::object call_with_hint(py::function function, int kind, const std::optional<at::Tensor>& offsets,
                          int64_t ragged_axis) {
  const ops::Hinting hinting(ops::stored_hint(kind, offsets, ragged_axis));
  return function();
}

}  // namespace

// The arguments of _samples_in, in paddle_rng/_sources/records.py.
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

void define_samples(py::module_ module) {
  py::class_<ops::Samples, std::shared_ptr<ops::Samples>>(module, "Samples", py::module_local());
  py::enum_<Source::WithoutTakeOver>(module, "WithoutTakeOver", py::module_local())
      .value("left", Source::kLeft)
      .value("refused", Source::kRefused)
      .value("routed", Source::kRouted);
  module.def("make_samples", torch::wrap_pybind_function(make_samples));
  // The GIL keeps two threads from installing our kernels at once.
  module.def("keyed_source", torch::wrap_pybind_function(keyed_source));
  module.def("axis_hint", [] { return int(ops::Hinting::current().kind); });
  module.attr("attention_hint") = int(ops::AxisHint::kAttention);
  module.def("call_with_hint", call_with_hint);
}

}  // namespace paddle_rng::python
