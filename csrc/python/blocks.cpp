// The sources and blocks with which paddle_rng/_sources/stack.py makes its stacks.

#include "python/parts.h"
#include "torch/dispatch/traced.h"
#include "torch/sources/options.h"
#include "torch/sources/sample_keys.h"
#include "torch/sources/stack.h"
#include "torch/sources/state.h"
#include "torch/sources/torch_generator.h"
#include "torch/take_over/take_over.h"

namespace paddle_rng::python {
namespace {

using ops::MaybeTensor;
using ops::SampleOptions;
using ops::Source;
using ops::stack::Block;
using ops::stack::BlockPtr;

py::handle open_blocks;  // A Python function.

// Draws run without the GIL, and taking it for each would slow them. So a thread remembers its
// blocks until Python switches its context, as for another task, which `context_ver` counts.
thread_local struct {
  uint64_t thread_id = 0, context_version = 0;
  ops::stack::Blocks blocks;
} remembered;

void remember(const std::vector<BlockPtr>& blocks) {
  const PyThreadState* thread = PyThreadState_Get();
  remembered = {thread->id, thread->context_ver, {blocks.begin(), blocks.end()}};
}

const ops::stack::Blocks& read_blocks() {
  const PyThreadState* thread = PyGILState_GetThisThreadState();
  if (!thread) {
    remembered = {};
  } else if (remembered.thread_id != thread->id ||
             remembered.context_version != thread->context_ver) {
    const py::gil_scoped_acquire gil;
    remember(open_blocks().cast<std::vector<BlockPtr>>());
  }
  return remembered.blocks;
}

void set_blocks(const std::vector<BlockPtr>& blocks) {
  remember(blocks);
  ops::stack::read_blocks = read_blocks;
  ops::stack::block_in_force();
}

ops::SourcePtr generator_source(const at::Tensor& state, const std::string& stream,
                                const Card& card) {
  return ops::state_source(Source::kUse, parse_choice(stream, card), state);
}

ops::SourcePtr torch_source(const at::Generator& generator) {
  ops::SourceOptions{.generator = generator}.check();
  return ops::torch_source(Source::kUse, generator);
}

ops::SourcePtr keyed_source(std::pair<int64_t, int64_t> key,
                            std::optional<std::shared_ptr<ops::Samples>> samples,
                            Source::WithoutTakeOver without_take_over) {
  if (without_take_over != Source::kLeft) ops::routes::watch();
  const portable::Key words = {uint64_t(key.first), uint64_t(key.second)};
  const auto keys = std::make_shared<ops::SampleKeys>(words, samples.value_or(nullptr));
  return ops::source_of_places(keys, without_take_over);
}

std::shared_ptr<ops::Samples> make_samples(const at::Tensor& ids, MaybeTensor positions,
                                           std::optional<int> batch_axis, int repeats,
                                           bool shares_others, uint64_t batch_label,
                                           bool may_be_augmentation) {
  const SampleOptions options = {batch_axis, SampleOptions::Repeats(repeats), shares_others,
                                 batch_label, may_be_augmentation};
  return std::make_shared<ops::Samples>(ids, positions, options);
}

py::object call_with_hint(py::function function, int kind, MaybeTensor offsets,
                          int64_t ragged_axis) {
  const ops::Hinting hinting(ops::stored_hint(kind, offsets, ragged_axis));
  return function();
}

}  // namespace

void define_blocks(py::module_ module) {
  const auto snapshot = [](const Source& source) { return source.snapshot(); };
  const auto restore = [](Source& source, const ops::Snapshot& to) { source.restore(to); };
  py::class_<ops::Snapshot>(module, "Snapshot", py::module_local());
  // Without the GIL, since these two may wait for a lock that a long draw holds.
  py::class_<Source, ops::SourcePtr>(module, "Source", py::module_local())
      .def("snapshot", torch::wrap_pybind_function_no_gil(+snapshot))
      .def("restore", torch::wrap_pybind_function_no_gil(+restore));
  py::enum_<Block::Opener>(module, "Opener", py::module_local())
      .value("program", Block::kProgram)
      .value("tape", Block::kTape)
      .value("state", Block::kState);
  py::class_<Block, BlockPtr>(module, "Block", py::module_local())
      .def(py::init<ops::SourcePtr, Block::Opener>())
      .def_readonly("opener", &Block::opener)
      .def_property("source", &Block::source, &Block::set_source)
      .def("is_open", &Block::is_open)
      .def("end", &Block::end);
  module.def("generator_source", torch::wrap_pybind_function(generator_source));
  module.def("torch_source", torch::wrap_pybind_function(torch_source));
  module.def("read_blocks_with", [](py::handle function) { open_blocks = function; });
  module.def("set_blocks", set_blocks);
  module.def("block_in_force", ops::stack::block_in_force);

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
