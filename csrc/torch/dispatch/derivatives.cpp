#include "torch/dispatch/derivatives.h"

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/scalar_tensor.h>

#include "torch/dispatch/eager.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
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

// The draw as torch's arithmetic would make it from its parameters, in the working dtype.
at::Tensor surrogate_of(const Request& request, Source& keyed) {
  Request standard = request;
  standard.dtype = at::toOpMathType(request.dtype);
  standard.tensors = {};
  for (int i = 0; i < kMaxParameters; ++i) {
    standard.scalars[i] = request.distribution->parameters[i].fallback.value_or(0);
  }
  const at::Tensor noise = sample(standard, keyed);
  const auto parameter = [&](int i) {
    return request.tensors[i].defined() ? request.tensors[i].to(noise.options())
                                        : at::scalar_tensor(request.scalars[i], noise.options());
  };
  switch (request.distribution->derivative) {
    case Derivative::kLocationScale:
      return parameter(0) + parameter(1) * noise;
    case Derivative::kBounds:
      return parameter(0) + (parameter(1) - parameter(0)) * noise;
    case Derivative::kRate:
      return noise / parameter(0);
    case Derivative::kNone:
    case Derivative::kRefused:
      break;
  }
  TORCH_INTERNAL_ASSERT(false, request.distribution->name, " has no gradient formula");
}

}  // namespace

at::Tensor with_derivatives_of(const at::Tensor& surrogate, const at::Tensor& value) {
  if (is_traced() || is_traced(surrogate) || is_traced(value)) {
    // A transform must see the derivative in operators. Subtracting zero keeps the sign of a zero.
    return value - (surrogate.detach() - surrogate).to(value.scalar_type());
  }
  const auto identity = [](const at::Tensor& x, const at::Tensor&, double) { return x.clone(); };
  return with_derivative(value, surrogate.to(value.scalar_type()), {"SampleBackward", identity});
}

bool settle_derivatives(Request& request, const Source& source) {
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

at::Tensor draw_differentiably(const Request& request, const Source& source) {
  source.choice().check(request, *request.device);
  Request detached = request;
  detach_tensors(detached);
  Source keyed = {.key = source.key};
  if (!keyed.key) {
    // A bad element must be refused before the source moves.
    if (is_plain(request, source) && request.device->is_cpu()) {
      check_elements(at::empty_symint(request.output_shape(), at::TensorOptions(request.dtype)),
                     detached);
    }
    Request key = key_request(request.device);
    Source own = source;
    keyed.key = sample(key, own);
  }
  const at::Tensor value = draw_values(detached, keyed);
  return with_derivatives_of(surrogate_of(request, keyed), value);
}

}  // namespace paddle_rng::ops
