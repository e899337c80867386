#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>

#include <numeric>

#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/private_api/internals.h"

namespace paddle_rng::ops {
namespace {

at::Tensor new_output(const Request& request, c10::SymIntArrayRef shape) {
  const auto options = at::TensorOptions(*request.device).dtype(request.dtype);
  if (request.like.defined() && !request.like.is_contiguous())
    return at::empty_like(request.like, options);
  // Bypassing the dispatcher saves a tenth of a small call.
  return request.device->is_cpu()
             ? unseen_empty_on_cpu(c10::asIntArrayRefUnchecked(shape), request.dtype)
             : at::empty_symint(shape, options);
}

// A complex draw is a real one with a last axis of 2, for the real and imaginary parts.
at::Tensor sample_complex(const Request& request, c10::SymIntArrayRef shape, SourceOptions& source,
                          MaybeTensor out) {
  Request parts = request;
  parts.is_complex = true;
  parts.dtype = c10::toRealValueType(request.dtype);
  parts.shape.push_back(2);
  parts.like.reset();
  move_to_host(parts, source);
  for (int i = 0; i < kMaxParameters; ++i) {
    const double factor = request.distribution->parameters[i].complex_factor;
    parts.scalars[i] *= factor;
    if (at::Tensor& tensor = parts.tensors[i]; tensor.defined()) {
      tensor = (factor == 1 ? tensor : tensor.to(at::kDouble).mul(factor)).unsqueeze(-1);
    }
  }
  if (!is_plain(request, source) || !has_kernels(*request.device)) {
    const at::Tensor values = moved_back(at::view_as_complex(sample(parts, source)), source);
    return deliver(laid_out_as(request.like, values), out);
  }
  const bool fits = out && !is_traced(*out) && out->sym_sizes().equals(shape);
  const at::Tensor result = fits ? *out : new_output(request, shape);
  sample(parts, source, at::view_as_real(result));
  return fits ? result : deliver(result, out);
}

}  // namespace

// It permutes rather than copy into an empty tensor, since vmap may refuse a write in place.
at::Tensor laid_out_as(const at::Tensor& like, const at::Tensor& result) {
  if (!like.defined() || like.is_contiguous()) return result;
  const at::Tensor model = at::empty_like(like);
  c10::DimVector order(model.dim()), inverse(model.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t axis) { return model.sym_stride(axis); });
  for (int axis = 0; axis < model.dim(); ++axis) inverse[order[axis]] = axis;
  return result.permute(order).contiguous().permute(inverse);
}

c10::Device output_device(const Request& request, const SourceOptions& source, MaybeTensor out) {
  std::optional<c10::Device> device = request.device;
  if (!device) device = out ? out->device() : device_of_parameters(request);
  if (!device) device = source.device().value_or(at::kCPU);
  for (const auto* tensor : {&source.key, &source.state, &source.seed_tensor}) {
    TORCH_CHECK_VALUE(!*tensor || !(*tensor)->is_meta() || device->is_meta(),
                      "the key, seed or state is on meta, and has no numbers to give on ", *device);
  }
  return *device;
}

at::Tensor sample(Request& request, SourceOptions& source, MaybeTensor out,
                  const at::Tensor& mask) {
  source.check();
  const c10::SymDimVector shape = request.output_shape();
  request.device = output_device(request, source, out);
  fit_operands(request, source);
  request.check();
  if (out) {
    prepare_out(*out, shape, request.dtype, *request.device);
    TORCH_CHECK_VALUE(!source.state || is_traced(*out) || !out->is_alias_of(*source.state),
                      "out shares memory with the generator's state");
    request.device = out->device();
  }
  check_devices(request, *request.device);

  if (c10::isComplexType(request.dtype)) return sample_complex(request, shape, source, out);
  if (settle_derivatives(request, source))
    return deliver(draw_differentiably(request, source), out);
  return draw_values(request, shape, source, out, mask);
}

at::Tensor draw_values(const Request& request, c10::SymIntArrayRef shape,
                       const SourceOptions& source, MaybeTensor out, const at::Tensor& mask) {
  if (!is_plain(request, source) || request.device->is_meta()) {
    // A real draw checks this when it runs, but one on meta or fake tensors never does.
    source.choice().check(request, *request.device);
    const at::Tensor result = draw_traced(request, *request.device, source);
    return out ? deliver(result, out) : laid_out_as(request.like, result);
  }
  if (out && out->sym_sizes().equals(shape) && can_draw_into(*out, request, source)) {
    draw_into(*out, request, source, mask);
    mark_written(*out);
    return *out;
  }
  const at::Tensor result = new_output(request, shape);
  draw_into(result, request, source, mask);
  return deliver(result, out);
}

}  // namespace paddle_rng::ops
