#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ge.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/where.h>

#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/operators/dropout.h"
#include "torch/private_api/internals.h"

namespace paddle_rng::ops {
namespace {

const Distribution& kDropoutMask = portable::distribution_named("dropout_mask");
const Distribution& kUniform = portable::distribution_named("uniform");

// The parameters of the fused draw.
enum { kX, kP, kScalingP };

Request mask_request(const Request& fused, at::ScalarType dtype) {
  return {.distribution = &kDropoutMask,
          .shape = fused.shape,
          .dtype = dtype,
          .device = fused.device,
          .region = fused.region,
          .scalars = {fused.scalars[kP]},
          .tensors = {fused.tensors[kP]}};
}

at::Tensor draw_mask(const Request& fused, SourceOptions& source, at::ScalarType dtype) {
  Request mask = mask_request(fused, dtype);
  return sample(mask, source);
}

at::Tensor drop_elements(Request& request, SourceOptions& source, MaybeTensor out) {
  const at::Tensor x = request.tensors[kX];
  const Masking masking = {request.scalars[kScalingP], /*multiplies=*/false};
  if (!is_plain(request, source)) {
    return deliver(apply_mask(x, draw_mask(request, source, at::kByte), masking), out);
  }
  if (!has_derivative(x)) return sample(request, source, out);
  const at::Tensor mask = at::empty_like(x, at::kByte);
  const at::Tensor result = sample(request, source, std::nullopt, mask);
  return deliver(with_derivative(result, x, mask_map(mask, masking)), out);
}

// The noise of dropout with `axes`, as Paddle draws it: float32 uniforms that vary along those
// axes, and along those of a batch of keys.
Request uniforms_along(c10::IntArrayRef axes, const Request& fused, const SourceOptions& source) {
  const int64_t rank = fused.shape.size(), key_axes = source.key ? source.key->dim() - 1 : 0;
  Request uniforms = {&kUniform, fused.shape, at::kFloat, fused.device, fused.region, {0, 1}};
  for (int64_t axis = key_axes; axis < rank; ++axis) {
    if (std::ranges::count(axes, axis) + std::ranges::count(axes, axis - rank) > 0) continue;
    uniforms.shape[axis] = 1;
    if (fused.region && 3 * axis < std::ssize(*fused.region)) {
      std::ranges::copy(std::array{0, 1, 1}, uniforms.region->begin() + 3 * axis);
    }
  }
  return uniforms;
}

// Dropout with `axes`. An eager call allocates before it draws, so that running out of memory moves
// no source.
at::Tensor drop_slices(const Request& request, c10::IntArrayRef axes, SourceOptions& source) {
  const at::Tensor& x = request.tensors[kX];
  const double p = request.scalars[kP], scale = 1 / (1 - request.scalars[kScalingP]);
  Request uniforms = uniforms_along(axes, request, source);
  const auto draw_kept = [&](at::ScalarType dtype) {
    if (!is_plain(request, source)) return sample(uniforms, source).ge(p).to(dtype);
    at::Tensor kept = at::empty_symint(uniforms.output_shape(), x.options().dtype(dtype));
    return at::ge_out(kept, sample(uniforms, source), p);
  };
  if (source.choice().stream != Stream::kPortable) {
    // Paddle scales first, so a dropped element that overflows becomes NaN.
    const at::Tensor scaled = x.mul(scale), kept = draw_kept(x.scalar_type());
    return is_plain(request, source) ? scaled.mul_(kept) : scaled.mul(kept);
  }
  if (!is_plain(request, source) || !has_kernels(x.device())) {
    return x.mul(draw_kept(at::toOpMathType(x.scalar_type())).mul(scale)).to(x.scalar_type());
  }
  const Masking masking = {request.scalars[kScalingP], /*multiplies=*/true};
  const at::Tensor result = at::empty_like(x), mask = draw_kept(at::kBool).view(at::kByte);
  apply_mask_into(result, x, mask, masking);
  return with_derivative(result, x, mask_map(mask, masking));
}

// Dropout with a tensor p. It rounds as dropout with a number does.
at::Tensor drop_at_rates(Request& request, SourceOptions& source, bool training, bool upscales) {
  if (!training && upscales) return request.tensors[kX];
  check_devices(request, *request.device);
  move_to_host(request, source);
  const at::Tensor &x = request.tensors[kX],
                   p = request.tensors[kP].detach().to(x.device(), at::kDouble);
  const at::Tensor is_bad = ~(p.ge(0) & p.le(1));
  if (!training) {
    if (is_plain(request, source)) check_elements(mask_request(request, at::kBool));
    return x * (1 - p.to(at::kFloat)).masked_fill(is_bad, NAN).to(x.scalar_type());
  }
  const at::ScalarType working = at::toOpMathType(x.scalar_type());
  const at::Tensor kept = draw_mask(request, source, at::kBool);
  const at::Tensor scale = (1 - p * p.lt(1) * int(upscales)).reciprocal().masked_fill(is_bad, NAN);
  return (x.to(working) * scale.to(working)).masked_fill(~(kept | is_bad), 0).to(x.scalar_type());
}

at::Tensor dropout(Call& call) {
  Request& request = call.request;
  const at::Tensor x = request.tensors[kX];
  const bool has_axes = !call.own[0]->isNone(), training = call.own[1]->toBool();
  const c10::DimVector axes = has_axes ? call.own[0]->toDimVector() : c10::DimVector();
  const std::string_view mode = call.own[2]->toStringView();
  const bool upscales = mode == "upscale_in_train";
  call.be_like("x", x);
  TORCH_CHECK_VALUE(upscales || mode == "downscale_in_infer",
                    "mode must be 'upscale_in_train' or 'downscale_in_infer', got '", mode, "'");
  for (const int64_t axis : axes) {
    TORCH_CHECK_VALUE(axis >= -x.dim() && axis < x.dim(), "axis ", axis,
                      " is out of range for x of shape ", x.sym_sizes());
  }
  MaybeTensor out = call.out;
  if (out) prepare_out(*out, x.sym_sizes(), x.scalar_type(), x.device());
  SourceOptions& source = call.source;
  source.check();
  fit_operands(request, source);
  if (request.tensors[kP].defined()) {
    TORCH_CHECK_VALUE(!has_axes, "with axis, p must be a number, got a tensor of shape ",
                      request.tensors[kP].sym_sizes());
    return deliver(moved_back(drop_at_rates(request, source, training, upscales), source), out);
  }
  const double p = request.scalars[kP];
  check_probability(p);
  request.scalars[kScalingP] = upscales ? p : 0;
  if (training && p > 0 && p < 1) {
    return has_axes ? deliver(drop_slices(request, axes, source), out)
                    : drop_elements(request, source, out);
  }
  source.choice();  // Nothing is drawn, but a bad stream is an error all the same.
  if (p == 0 || (!training && upscales)) return deliver(x, out);
  if (training) return deliver(at::where(at::ones({}, x.options().dtype(at::kBool)), 0, x), out);
  return deliver(
      x.mul(has_axes ? 1 - p : math::rounded(1 - float(p), *core_dtype(x.scalar_type()))), out);
}

at::Tensor dropout_mask(Call& call) {
  Request& request = call.request;
  request.dtype = at::kBool;
  if (!request.has_tensors() && (request.scalars[0] == 0 || request.scalars[0] == 1)) {
    // The mask is certain and, as in dropout, the source stays where it is.
    call.source.check();
    call.source.choice();
    request.device = output_device(request, call.source, call.out);
    call.source = {.stream = "portable", .seed = 1};
  }
  return sample(request, call.source, call.out);
}

}  // namespace

std::pair<at::Tensor, at::Tensor> dropout_with_mask(const at::Tensor& x, double p,
                                                    SourceOptions& source) {
  check_floating("x", x);
  check_probability(p);
  Request request = request_like(x, kDropout, {0, p, p});
  request.tensors[kX] = request.like = x;
  if (!is_plain(request, source)) {
    const at::Tensor mask = draw_mask(request, source, at::kByte);
    return {apply_mask(x, mask, {p, /*multiplies=*/false}), laid_out_as(x, mask.ne(kDropped))};
  }
  // Only the portable stream's bytes are all 0 or 1.
  const bool is_bool = source.choice().stream == Stream::kPortable;
  const at::Tensor mask = at::empty_like(x, is_bool ? at::kBool : at::kByte);
  const at::Tensor result = sample(request, source, std::nullopt, mask);
  return {result, is_bool ? mask : mask.ne(kDropped)};
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string seeds = "SymInt seed=0, Tensor? seed_tensor=None, ";
  define_sampler(library, "dropout", kDropout,
                 "Tensor x, float p=0.5, int[1]? axis=None, bool training=True, "
                 "str mode='upscale_in_train', " +
                     seeds + "Tensor? out=None, " + kFullShape,
                 dropout);
  define_sampler(library, "dropout_mask", kDropoutMask,
                 "SymInt[] shape, float p=0.5, " + seeds + "Device? device=None, Tensor? out=None",
                 dropout_mask);
}

}  // namespace paddle_rng::ops
