#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include "ops/core/linear_map.h"
#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor poisson_grad_kernel(const at::Tensor& grad_out) { return at::zeros_like(grad_out); }

at::Tensor poisson_grad(const at::Tensor& grad_out) {
  static const auto op = find_operator("poisson_grad", poisson_grad_kernel);
  return op.call(grad_out);
}

LinearMap zero_map() {
  return {"PoissonBackward",
          [](const at::Tensor& x, const at::Tensor&, double) { return poisson_grad(x); }};
}

LinearMap identity_map() {
  return {"PoissonStraightThroughBackward",
          [](const at::Tensor& x, const at::Tensor&, double) { return x.clone(); }};
}

at::Tensor poisson_grad_with_autograd(const at::Tensor& grad_out) {
  at::Tensor zeros = [&] {
    const at::AutoDispatchBelowADInplaceOrView below;
    return poisson_grad(grad_out);
  }();
  return with_derivative(std::move(zeros), grad_out, zero_map());
}

at::Tensor poisson(Common& common, const at::Tensor& x, std::string_view grad, Out out,
                   at::OptionalSymIntArrayRef full_shape) {
  TORCH_CHECK_VALUE(grad == "zero" || grad == "straight_through",
                    "grad must be 'zero' or 'straight_through', got '", grad, "'");
  Request request = request_like(Distribution::kPoisson, x, full_shape, common.region);
  request.input = x;
  if (!may_have_derivative(x)) return sample(request, common.source, out);

  if (out) prepare_out(*out, x.sym_sizes(), x.scalar_type(), x.device());
  const at::Tensor counts = sample(request, common.source);
  if (is_plain(request, common.source)) {
    return deliver(with_derivative(counts, x, grad == "zero" ? zero_map() : identity_map()), out);
  }
  // A transform must see the derivative in operators. Both terms are zero.
  return deliver(counts + (grad == "zero" ? poisson_grad(x) : x - x.detach()), out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_differentiable(library, "poisson_grad(Tensor grad_out) -> Tensor", poisson_grad_kernel,
                        poisson_grad_with_autograd);
  define_sampler<poisson>(library, "poisson",
                          "Tensor x, str grad='zero', Tensor? out=None, " + kFullShape);
}

}  // namespace paddle_rng::ops
