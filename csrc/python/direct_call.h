// A short way from Python to the dispatcher.
//
// torch.ops spends about three microseconds on a sampler's dozen arguments, which is more than all
// of torch.randn takes. This converts arguments of the plainest types itself, and declines others.
#pragma once

#include <pybind11/pybind11.h>

namespace paddle_rng::python {

// Two functions for the operator `name`:
//   attempt(args, kwargs)    its result, or None if it declines
//   call(*args, **kwargs)    its result, through `fallback` if it declines
pybind11::tuple direct_calls(const std::string& name, pybind11::object fallback);

}  // namespace paddle_rng::python
