// Keeps the stack of sources in a context variable, and enters its blocks.
#include <torch/csrc/Exceptions.h>

#include "python/parts.h"
#include "torch/sources/options.h"
#include "torch/sources/sample_keys.h"
#include "torch/sources/stack.h"
#include "torch/sources/state.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::python {
namespace {

using ops::stack::BlockPtr;

py::handle latest_block;  // A context variable.

// Draws run without the GIL, and taking it for each would slow them. So a thread remembers the
// variable's value until Python switches its context, which it counts in `context_ver`.
struct Remembered {
  uint64_t thread_id = 0, context_version = 0;
  std::weak_ptr<ops::stack::Block> block;
};
thread_local Remembered remembered;

BlockPtr get_latest() {
  const PyThreadState* thread = PyGILState_GetThisThreadState();
  if (!thread) return nullptr;
  Remembered& known = remembered;
  if (known.thread_id != thread->id || known.context_version != thread->context_ver) {
    const py::gil_scoped_acquire gil;
    known = {thread->id, thread->context_ver,
             latest_block.attr("get")(py::none()).cast<BlockPtr>()};
  }
  return known.block.lock();
}

void set_latest(const BlockPtr& block) {
  latest_block.attr("set")(block);
  const PyThreadState* thread = PyThreadState_Get();
  remembered = {thread->id, thread->context_ver, block};
}

constexpr ops::stack::Keeper kKeeper = {get_latest, set_latest};

// A Python object that any thread may let go of.
using SharedObject = std::shared_ptr<py::object>;

SharedObject shared(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

// A pr.Generator keeps its stream and card in attributes, so restore() sets those too.
struct GeneratorSource : ops::StateSource {
  GeneratorSource(ops::StreamChoice choice, at::Tensor state, SharedObject generator)
      : StateSource(kUse, choice, std::move(state)), generator(std::move(generator)) {}

  void restore(const ops::Snapshot& snapshot) override {
    StateSource::restore(snapshot);
    const py::gil_scoped_acquire gil;
    generator->attr("stream") = name_of(snapshot.choice.stream);
    generator->attr("card") = card_of(snapshot.choice);
  }

  const SharedObject generator;
};

// Reading a Generator needs the GIL, so a block keeps what it has read. Any Generator that changes
// its stream, card or device adds to this count, which makes every block read again.
std::atomic<int64_t> generator_changes = 0;

class GeneratorReader {
 public:
  explicit GeneratorReader(py::object generator) : generator_(shared(std::move(generator))) {}

  ops::SourcePtr source() {
    const int64_t changes = generator_changes;
    if (const std::lock_guard lock(mutex_); changes == changes_when_read_) return source_;
    const py::gil_scoped_acquire gil;
    const py::dict now = generator_->attr("kwargs")();
    const auto choice = parse_choice(now["stream"].cast<std::string>(), now["card"].cast<Card>());
    const at::Tensor state = now["state"].cast<at::Tensor>();
    // Freeing a tensor may release the GIL, so the old source must outlive the lock.
    ops::SourcePtr other = std::make_shared<GeneratorSource>(choice, state, generator_);
    const std::lock_guard lock(mutex_);
    changes_when_read_ = changes;
    source_.swap(other);
    return source_;
  }

 private:
  const SharedObject generator_;
  std::mutex mutex_;
  int64_t changes_when_read_ = -1;
  ops::SourcePtr source_;
};

BlockPtr enter_generator(py::object generator) {
  const auto reader = std::make_shared<GeneratorReader>(std::move(generator));
  reader->source();  // Refuses a Generator that a DataLoader worker has not seeded.
  return ops::stack::enter([reader] { return reader->source(); }, kKeeper);
}

BlockPtr enter_source(ops::SourcePtr source) {
  return ops::stack::enter([source = std::move(source)] { return source; }, kKeeper);
}

BlockPtr enter_torch_generator(const at::Generator& generator) {
  ops::SourceOptions{.generator = generator}.check();
  return enter_source(ops::torch_source(ops::Source::kUse, generator));
}

// A function that enters a block with these samples.
py::cpp_function per_sample_entrance(std::pair<int64_t, int64_t> key, const at::Tensor& ids) {
  const auto samples = std::make_shared<ops::SampleKeys>(
      portable::Key{uint64_t(key.first), uint64_t(key.second)}, ids);
  return py::cpp_function([samples] { return enter_source(ops::per_sample_source(samples)); });
}

// A new block with the source of `block`, or with the global source if that is null.
BlockPtr enter_again(const BlockPtr& block) {
  return ops::stack::enter(block ? block->source : nullptr, kKeeper);
}

}  // namespace

void define_blocks(py::module_ module) {
  latest_block = PyContextVar_New("paddle_rng's latest block", nullptr);
  py::class_<ops::Snapshot>(module, "Snapshot", py::module_local());
  // Without the GIL, since these two may wait for a lock that a long draw holds.
  const auto snapshot = [](const BlockPtr& block) { return block->source()->snapshot(); };
  const auto restore = [](const BlockPtr& block, const ops::Snapshot& snapshot) {
    block->source()->restore(snapshot);
  };
  py::class_<ops::stack::Block, BlockPtr>(module, "Block", py::module_local())
      .def("snapshot", torch::wrap_pybind_function_no_gil(+snapshot))
      .def("restore", torch::wrap_pybind_function_no_gil(+restore))
      .def("is_on_this_stack", ops::stack::is_on_this_stack)
      .def("leave", ops::stack::leave);
  module.def("note_generator_change", [] { ++generator_changes; });
  module.def("enter_generator", enter_generator);
  module.def("enter_torch_generator", torch::wrap_pybind_function(enter_torch_generator));
  module.def("per_sample_entrance", torch::wrap_pybind_function(per_sample_entrance));
  module.def("enter_again", enter_again);
  module.def("block_in_force", ops::stack::block_in_force);
}

}  // namespace paddle_rng::python
