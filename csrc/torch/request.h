// What a call asks for, in sizes that may be symbolic.
#pragma once

#include "core/portable/distribution.h"
#include "torch/checks.h"

namespace paddle_rng::ops {

using portable::Distribution;
using portable::Parameter;

struct Slice {
  c10::SymInt start, count, step;

  at::Tensor of(const at::Tensor& tensor, int axis) const {
    return tensor.slice_symint(axis, start, count == 0 ? start : start + (count - 1) * step + 1,
                               step);
  }
};

struct Request {
  const Distribution* distribution;
  c10::SymDimVector shape;  // Of the whole draw.
  at::ScalarType dtype;
  std::optional<c10::Device> device;
  // Start, stop and step for each leading axis, with the meaning that they have in a Python slice.
  std::optional<c10::SymDimVector> region;

  // Parameter i is tensors[i] if defined, and else scalars[i]. Integer bounds are `low` and `last`.
  std::array<double, kMaxParameters> scalars = {};
  c10::SymInt low = 0, last = 0;
  std::array<at::Tensor, kMaxParameters> tensors;

  at::Tensor like;          // If defined, a new output is laid out as it is.
  bool is_complex = false;  // The last axis holds the two parts of complex values.

  // Throws unless the dtype and the scalars are ones that the distribution takes, in any stream.
  void check() const;
  // Throws for scalars that Paddle's streams take but the portable stream does not.
  void check_portable() const;

  // Why only the portable stream can draw it, or an empty string. A region is not counted.
  std::string why_portable() const;

  // The shape of the region, or of the whole. It throws if either is malformed.
  EXPORTED c10::SymDimVector output_shape() const;
  Slice slice_of(size_t axis) const;

  // Whether the first axis can hold a batch. That of one permutation, for example, cannot.
  bool has_batch_axis() const;

  bool is_one_key_for_a_batch() const;  // See key_request.

  Scalars plain_scalars() const;
  bool has_tensors() const;
};

// For a draw with the tensor's shape, dtype and device.
inline Request request_like(const at::Tensor& x, const Distribution& distribution,
                            std::array<double, kMaxParameters> scalars = {}) {
  return {&distribution, c10::SymDimVector(x.sym_sizes()), x.scalar_type(), x.device(), {},
          scalars};
}

// The distributions that this layer treats specially.
inline const Distribution& kNextKey = portable::distribution_named("key");
inline const Distribution& kRandperm = portable::distribution_named("randperm");
inline const Distribution& kDropout = portable::distribution_named("dropout");
inline const Distribution& kPoints = portable::distribution_named("multinomial_points");

// Samples with replacement are independent, so those from one row of weights can be a batch's.
inline bool Request::has_batch_axis() const {
  return std::ssize(shape) > (distribution->has_rows && distribution != &kPoints) + is_complex;
}

// `is_for_a_batch` marks a key that serves all rows of a draw. pr.per_sample refuses such a key, as
// it would ignore the ids. The frozen schemas have no such flag, so it is stored in `last`.
inline Request key_request(std::optional<c10::Device> device, bool is_for_a_batch = false) {
  return {.distribution = &kNextKey,
          .shape = {2},
          .dtype = at::kLong,
          .device = device,
          .last = is_for_a_batch};
}

}  // namespace paddle_rng::ops
