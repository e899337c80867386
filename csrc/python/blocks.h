#pragma once

#include <torch/csrc/utils/pybind.h>

namespace paddle_rng::python {

// The functions with which Python enters and leaves the blocks of torch/sources/stack.h.
void define_blocks(py::module_ module);

}  // namespace paddle_rng::python
