// The parts of the extension module that have files of their own.
#pragma once

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "torch/sources/stream.h"

namespace paddle_rng::python {

// Gives define(name, function). Such a function runs without the GIL, since it may wait for a lock
// that a long draw holds.
inline auto definer_for(py::module_& module) {
  return [&module](const char* name, auto function) {
    module.def(name, torch::wrap_pybind_function_no_gil(std::move(function)));
  };
}

// Two functions for the operator `name`:
//   attempt(args, kwargs)    its result, or None if it declines
//   call(*args, **kwargs)    its result, through `fallback` if it declines
py::tuple direct_calls(const std::string& name, py::object fallback);

// What C++ asks of Python.
void define_hooks(py::module_ module);

// The sources and blocks of torch/sources/stack.h, and pr.per_sample's samples.
void define_blocks(py::module_ module);

// The functions of torch/sources/torch_states.h, and their like.
void define_torch_states(py::module_ module);

// The portable stream's constants, for the PTX that Python writes.
void define_stream_constants(py::module_ module);

// A card as Python holds it: None, or [multiprocessors, threads of each].
using Card = std::optional<std::vector<int64_t>>;

inline ops::StreamChoice parse_choice(const std::string& stream, const Card& card) {
  return ops::StreamChoice::parse(stream, card ? at::OptionalIntArrayRef(*card) : std::nullopt);
}

}  // namespace paddle_rng::python
