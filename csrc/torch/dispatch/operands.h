// Fits a request's tensor parameters, and a batch of keys, to its output.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// Afterwards each tensor is of a dtype that the core reads and broadcasts to the output, and a
// batch of keys has the output's leading sizes. Where a region cuts an axis, the caller may give
// either the whole size or the part's. A tensor of one element may have become a scalar.
void fit_operands(Request& request, SourceOptions& source);
void fit_keys(const Request& request, SourceOptions& source);

// The dtype and the device that tensor parameters call for, if any does.
std::optional<at::ScalarType> dtype_of_parameters(const Request& request);
std::optional<c10::Device> device_of_parameters(const Request& request);

// Throws unless the tensor parameters are on `device`. One of a single element may be anywhere.
void check_devices(const Request& request, c10::Device device);

}  // namespace paddle_rng::ops
