// What a call asks for, in sizes that may be symbolic.
#pragma once

#include <ATen/core/Tensor.h>

#include "streams/draw.h"

namespace paddle_rng::ops {

struct Request {
  Distribution distribution;
  c10::SymIntArrayRef shape;  // Of the whole draw.
  at::ScalarType dtype;
  std::optional<c10::Device> device;
  Parameters parameters = {};
  c10::SymInt low = 0, last = 0;
  // Start, stop and step for each leading axis, with the meaning that they have in a Python slice.
  at::OptionalSymIntArrayRef region;
  at::Tensor input;  // If there is one, it has the output's shape, dtype and device.

  // Checks the shape and the region.
  c10::SymDimVector output_shape() const;

  // These two need plain integers. The draw has no arrays or region yet.
  Draw draw() const;
  Region runs() const;
};

// For an operator with an input, which is the part `region` of a tensor of `full_shape`.
Request request_like(Distribution distribution, const at::Tensor& x,
                     at::OptionalSymIntArrayRef full_shape, at::OptionalSymIntArrayRef region);

// Exported programs store these names.
const char* name_of(Distribution distribution);
Distribution distribution_named(std::string_view name);

}  // namespace paddle_rng::ops
