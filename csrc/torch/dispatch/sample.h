// The steps from a request to its result, by the file that defines them.
#pragma once

#include "torch/sources/options.h"

namespace paddle_rng::ops {

// ---- sample.cpp: the common path of the public samplers, which checks everything and then draws.

// Only dropout gives a `mask`, and only if is_plain() holds.
at::Tensor sample(Request& request, SourceOptions& source, MaybeTensor out = std::nullopt,
                  const at::Tensor& mask = {});

// The last step of sample(), for a real request that has been checked and has a device. `shape` is
// request.output_shape().
at::Tensor draw_values(const Request& request, c10::SymIntArrayRef shape,
                       const SourceOptions& source, MaybeTensor out = std::nullopt,
                       const at::Tensor& mask = {});

// A traced result is contiguous. This lays it out as `like` is, if that is defined.
at::Tensor laid_out_as(const at::Tensor& like, const at::Tensor& result);

// The device asked for, or else that of `out`, of the parameters or of the source.
c10::Device output_device(const Request& request, const SourceOptions& source, MaybeTensor out);

// ---- operands.cpp: fits tensor parameters, and a batch of keys, to the output.

// Afterwards each tensor is real and broadcasts to the output, and a batch of keys has the
// output's leading sizes. Where a region cuts an axis, the caller may give either the whole size or
// the part's. A tensor of one element may have become a scalar.
void fit_operands(Request& request, SourceOptions& source);

// The dtype and the device that tensor parameters call for, if any does.
std::optional<at::ScalarType> dtype_of_parameters(const Request& request);
std::optional<c10::Device> device_of_parameters(const Request& request);

// Throws unless the tensor parameters are on `device`. One of a single element may be anywhere.
void check_devices(const Request& request, c10::Device device);

// ---- out.cpp: the tensor that a caller gives for the result.

// Checks that `out` can take a result, before anything is drawn. An empty `out` gets its memory
// now, so that running out of memory moves no source. It keeps its shape until deliver().
void prepare_out(const at::Tensor& out, c10::SymIntArrayRef shape, at::ScalarType dtype,
                 c10::Device device);

// Whether a kernel may write straight into `out`.
bool can_draw_into(const at::Tensor& out, const Request& request, const SourceOptions& source);

// Returns `result`, or `out` with the result in it.
at::Tensor deliver(const at::Tensor& result, MaybeTensor out);

// ---- derivatives.cpp: gradients with respect to tensor parameters.

// A tensor with the numbers of `value`, and the derivatives of `surrogate`. The two have one shape.
at::Tensor with_derivatives_of(const at::Tensor& surrogate, const at::Tensor& value);

// Whether the request needs draw_differentiably. If the distribution has no gradient, it detaches a
// traced call's tensors. If it refuses gradients, this throws when a tensor needs one.
bool settle_derivatives(Request& request, const SourceOptions& source);

// Draws with gradients by reparameterisation. The values are exactly the plain draw's.
at::Tensor draw_differentiably(const Request& request, const SourceOptions& source);

// ---- eager.cpp: draws on real tensors.

// The request has been checked and its operands fitted. No two elements of `output` share memory.
// It may be one of the request's tensors, but must not otherwise overlap them. Only dropout takes a
// `mask`.
void draw_into(const at::Tensor& output, const Request& request, const SourceOptions& source,
               const at::Tensor& mask = {});

// Throws what draw_into would throw for a bad element of a tensor parameter, and draws nothing. The
// request has a device.
void check_elements(const Request& request);

// For an operator that does more than draw. If the request's device has no kernels, this moves the
// request and its tensors to the host, so that all the steps run there. That takes one copy each
// way, and no float64 on the device, which MPS lacks. moved_back() brings the result back.
void move_to_host(Request& request, SourceOptions& source);
at::Tensor moved_back(const at::Tensor& result, const SourceOptions& source);

}  // namespace paddle_rng::ops
