#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/scalar_tensor.h>

#include "core/math/rounding.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/private_api/gamma_gradients.h"
#include "torch/private_api/internals.h"
#include "torch/private_api/linear_map.h"

namespace paddle_rng::ops {
namespace {

using portable::Derivative;

void detach_tensors(Request& request) {
  for (at::Tensor& tensor : request.tensors) {
    if (tensor.defined()) tensor = tensor.detach();
  }
}

bool any_tensor(const Request& request, bool (*test)(const at::Tensor&)) {
  return std::ranges::any_of(request.tensors,
                             [&](const auto& t) { return t.defined() && test(t); });
}

// The draw's standard noise: the same key and inputs, with other parameters at their defaults.
at::Tensor redraw(Request request, at::ScalarType dtype, SourceOptions& keyed) {
  request.dtype = dtype;
  for (int i = 0; i < kMaxParameters; ++i) {
    const Parameter& parameter = request.distribution->parameters[i];
    at::Tensor& tensor = request.tensors[i];
    tensor = parameter.is_tensor() ? tensor.detach().to(dtype) : at::Tensor();
    request.scalars[i] = parameter.fallback.value_or(0);
  }
  return sample(request, keyed);
}

// The draw as a formula of its parameters and its noise, for autograd. Half types use float32.
at::Tensor surrogate_of(const Request& request, SourceOptions& keyed, const at::Tensor& value) {
  const auto options = value.options().dtype(at::toOpMathType(request.dtype));
  const auto noise = [&] {
    const bool serves = request.distribution->reads_input() && value.dtype() == options.dtype();
    return serves ? value.clone() : redraw(request, options.dtype().toScalarType(), keyed);
  };
  const auto parameter = [&](int i) {
    return request.tensors[i].defined() ? request.tensors[i].to(options)
                                        : at::scalar_tensor(request.scalars[i], options);
  };
  const at::Tensor first = parameter(0);
  switch (request.distribution->derivative) {
    case Derivative::kLocationScale:
      return first + parameter(1) * noise();
    case Derivative::kBounds:
      return first + (parameter(1) - first) * noise();
    case Derivative::kRate:
      return noise() / first;
    case Derivative::kLogLocationScale:
      return (first + parameter(1) * noise().log()).exp();
    case Derivative::kIdentity:
      return first;
    case Derivative::kGamma:
      return gamma_surrogate(first, noise());
    case Derivative::kBeta: {
      const at::Tensor second = parameter(1), total = first + second, x = noise(), rest = 1 - x;
      // 1 - x may have rounded to 1, where the formula has no value.
      const at::Tensor inner_rest =
          rest.clamp_max(math::predecessor(1, *core_dtype(x.scalar_type())));
      return share_surrogate(first, total, x) * rest -
             share_surrogate(second, total, inner_rest) * x;
    }
    case Derivative::kNone:
    case Derivative::kRefused:
      break;
  }
  TORCH_INTERNAL_ASSERT(false, request.distribution->name, " has no gradient formula");
}

}  // namespace

at::Tensor with_derivatives_of(const at::Tensor& surrogate, const at::Tensor& value) {
  if (!is_plain(surrogate) || is_traced(value)) {
    // A tracer sees only operators, so the derivative comes from a term that is zero. Subtracting
    // it, unlike adding it, keeps a value of -0. An infinite surrogate would make the term NaN, so
    // it is masked.
    const at::Tensor finite = surrogate.masked_fill(surrogate.isinf(), 0);
    return value - (finite.detach() - finite).to(value.scalar_type());
  }
  const auto identity = [](const at::Tensor& x, const at::Tensor&, double) { return x.clone(); };
  return with_derivative(value, surrogate.to(value.scalar_type()), {"SampleBackward", identity});
}

bool settle_derivatives(Request& request, const SourceOptions& source) {
  if (!any_tensor(request, may_have_derivative)) return false;
  const Derivative derivative = request.distribution->derivative;
  if (derivative == Derivative::kRefused) {
    TORCH_CHECK_VALUE(!any_tensor(request, has_derivative), request.distribution->name,
                      kHasNoGradient);
  } else if (derivative != Derivative::kNone) {
    return true;
  } else if (!is_plain(request, source)) {
    detach_tensors(request);
  }
  return false;
}

at::Tensor draw_differentiably(const Request& request, const SourceOptions& source) {
  source.choice().check(request, *request.device);
  Request detached = request;
  detach_tensors(detached);
  SourceOptions keyed = {.key = source.key};
  if (!keyed.key) {
    // A bad element must be refused before the source moves.
    if (is_plain(request, source)) check_elements(detached);
    keyed = take_key(request, *request.device, source);
  }
  const at::Tensor value = draw_values(detached, request.output_shape(), keyed);
  return with_derivatives_of(surrogate_of(request, keyed, value), value);
}

}  // namespace paddle_rng::ops
