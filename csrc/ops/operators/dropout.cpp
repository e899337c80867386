#include "streams/dropout.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ge.h>
#include <ATen/ops/ones.h>
#include <c10/core/DeviceGuard.h>

#include "launch/cuda/runtime.h"
#include "ops/core/eager.h"
#include "ops/core/linear_map.h"
#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

// `p` is the one that scales kept elements.
at::Tensor apply_mask_kernel(const at::Tensor& x, const at::Tensor& mask, double p) {
  check_floating("x", x);
  check_strided("mask", mask);
  check_probability(p);
  TORCH_CHECK_VALUE(mask.scalar_type() == at::kByte && mask.sym_sizes().equals(x.sym_sizes()) &&
                        mask.device() == x.device(),
                    "mask does not fit x");
  if (!x.is_meta() && !has_kernels(x.device())) {
    return apply_mask_kernel(x.cpu(), mask.cpu(), p).to(x.device());
  }
  const at::Tensor output = at::empty_symint(x.sym_sizes(), x.options());
  if (x.is_meta()) return output;
  const c10::DeviceGuard guard(x.device());
  const at::Tensor input = x.contiguous(), bytes = mask.contiguous();
  const Arrays arrays = {x.scalar_type(), x.numel(), output.data_ptr(), input.const_data_ptr(),
                         bytes.data_ptr<uint8_t>()};
  if (x.is_cpu()) {
    apply_mask_on_cpu(arrays, p);
  } else if constexpr (kWithCuda) {
    apply_mask_on_cuda(arrays, p);
  }
  return output;
}

at::Tensor apply_mask(const at::Tensor& x, const at::Tensor& mask, double p) {
  static const auto op = find_operator("_apply_mask", apply_mask_kernel);
  return op.call(x, mask, p);
}

LinearMap mask_map(const at::Tensor& mask, double p) {
  return {"DropoutBackward", apply_mask, mask, p};
}

at::Tensor apply_mask_with_autograd(const at::Tensor& x, const at::Tensor& mask, double p) {
  at::Tensor result = [&] {
    const at::AutoDispatchBelowADInplaceOrView below;
    return apply_mask(x, mask, p);
  }();
  return with_derivative(std::move(result), x, mask_map(mask, p));
}

// `request` is for the fused draw.
at::Tensor drop_elements(Request request, const Source& source, Out out) {
  const at::Tensor x = request.input;
  const double scaling_p = request.parameters[1];
  if (!is_plain(request, source)) {
    request.distribution = Distribution::kDropoutMask;
    request.dtype = at::kByte;
    request.input = at::Tensor();
    return deliver(apply_mask(x, sample(request, source), scaling_p), out);
  }
  if (!has_derivative(x)) return sample(request, source, out);
  const at::Tensor mask = at::empty(x.sizes(), x.options().dtype(at::kByte));
  const at::Tensor result = sample(request, source, std::nullopt, mask);
  return deliver(with_derivative(result, x, mask_map(mask, scaling_p)), out);
}

// As Paddle builds it: float32 uniforms along `axes`, shared across the others.
at::Tensor drop_slices(const Request& request, c10::IntArrayRef axes, const Source& source) {
  const at::Tensor& x = request.input;
  c10::SymDimVector shape(x.dim(), 1), region;
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    const bool varies =
        std::ranges::count(axes, axis) + std::ranges::count(axes, axis - x.dim()) > 0;
    if (varies) shape[axis] = request.shape[axis];
    if (request.region && 3 * axis < std::ssize(*request.region)) {
      const auto slice = request.region->slice(3 * axis, 3);
      varies ? region.append(slice.begin(), slice.end()) : region.append({0, 1, 1});
    }
  }
  Request uniform = {Distribution::kUniform, shape, at::kFloat, x.device(), {0, 1}};
  if (request.region) uniform.region = c10::SymIntArrayRef(region);
  const auto [p, scaling_p, unused, also_unused] = request.parameters;

  // Paddle scales first, so a dropped element that overflows becomes NaN.
  const bool scales_first = source.numbers().stream != Stream::kPortable;
  const double scale = 1 / (1 - scaling_p);
  const at::ScalarType factor_dtype =
      scales_first ? x.scalar_type() : at::toOpMathType(x.scalar_type());
  if (!is_plain(request, source)) {
    const at::Tensor kept = sample(uniform, source).ge(p).to(factor_dtype);
    return scales_first ? x.mul(scale).mul(kept) : x.mul(kept.mul(scale)).to(x.scalar_type());
  }
  // The same, with all memory taken before the source moves.
  const at::Tensor result = scales_first ? x.mul(scale) : x.clone();
  at::Tensor kept = at::empty_symint(uniform.output_shape(), x.options().dtype(factor_dtype));
  at::ge_out(kept, sample(uniform, source), p);
  return result.mul_(scales_first ? kept : kept.mul_(scale));
}

at::Tensor dropout(Common& common, const at::Tensor& x, double p, at::OptionalIntArrayRef axis,
                   bool training, std::string_view mode, c10::SymInt seed,
                   const std::optional<at::Tensor>& seed_tensor, Out out,
                   at::OptionalSymIntArrayRef full_shape) {
  Request request = request_like(Distribution::kDropout, x, full_shape, common.region);
  check_probability(p);
  const bool upscales = mode == "upscale_in_train";
  TORCH_CHECK_VALUE(upscales || mode == "downscale_in_infer",
                    "mode must be 'upscale_in_train' or 'downscale_in_infer', got '", mode, "'");
  for (const int64_t each : axis.value_or(c10::IntArrayRef())) {
    TORCH_CHECK_VALUE(each >= -x.dim() && each < x.dim(), "axis ", each,
                      " is out of range for x of shape ", x.sym_sizes());
  }
  if (out) prepare_out(*out, x.sym_sizes(), x.scalar_type(), x.device());
  Source& source = common.source;
  source.seed = std::move(seed);
  source.seed_tensor = seed_tensor;
  request.parameters = {p, upscales ? p : 0};
  request.input = x;

  if (training && p > 0 && p < 1) {
    if (axis) return deliver(drop_slices(request, *axis, source), out);
    const at::MemoryFormat format = x.suggest_memory_format();
    if (out || format == at::MemoryFormat::Contiguous) return drop_elements(request, source, out);
    if (!is_plain(request, source)) return drop_elements(request, source, out).clone(format);
    return drop_elements(request, source, at::empty(x.sizes(), x.options(), format));
  }
  // Nothing is drawn, but a bad source is an error all the same.
  source.check();
  source.numbers();
  if (p == 0 || (!training && upscales)) return deliver(x, out);
  if (training) return deliver(x.masked_fill(at::ones({}, x.options().dtype(at::kBool)), 0), out);
  return deliver(x.mul(axis ? 1 - p : math::rounded(1 - float(p), x.scalar_type())), out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_differentiable(library, "_apply_mask(Tensor x, Tensor mask, float p) -> Tensor",
                        apply_mask_kernel, apply_mask_with_autograd);
  define_sampler<dropout>(library, "dropout",
                          "Tensor x, float p=0.5, int[1]? axis=None, bool training=True, "
                          "str mode='upscale_in_train', SymInt seed=0, Tensor? seed_tensor=None, "
                          "Tensor? out=None, " +
                              kFullShape);
}

}  // namespace paddle_rng::ops
