#pragma once

#include <torch/csrc/utils/pybind.h>

namespace paddle_rng::python {

// Gives the kernels that paddle_rng/_kernels writes the constants of the portable stream.
void define_stream_constants(py::module_ module);

}  // namespace paddle_rng::python
