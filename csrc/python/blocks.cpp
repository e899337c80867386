// The sources and blocks with which paddle_rng/_sources/stack.py makes its stacks.
#include <torch/csrc/Exceptions.h>

#include "python/parts.h"
#include "torch/sources/options.h"
#include "torch/sources/stack.h"
#include "torch/sources/state.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::python {
namespace {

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
  return std::make_shared<ops::StateSource>(Source::kUse, parse_choice(stream, card), state);
}

ops::SourcePtr torch_source(const at::Generator& generator) {
  ops::SourceOptions{.generator = generator}.check();
  return ops::torch_source(Source::kUse, generator);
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
}

}  // namespace paddle_rng::python
