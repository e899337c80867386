#pragma once

#include <torch/csrc/utils/pybind.h>

namespace paddle_rng::python {

// The portable stream's constants, for the PTX and Triton kernels that Python writes.
void define_stream_constants(py::module_ module);

}  // namespace paddle_rng::python
