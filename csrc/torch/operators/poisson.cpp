#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/private_api/internals.h"
#include "torch/private_api/linear_map.h"
#include "torch/registration.h"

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

at::Tensor poisson_grad_with_autograd(const at::Tensor& grad_out) {
  at::Tensor zeros = below_autograd(poisson_grad, grad_out);
  return with_derivative(std::move(zeros), grad_out, zero_map());
}

at::Tensor poisson(Call& call) {
  const std::string_view grad = call.own[0]->toStringView();
  TORCH_CHECK_VALUE(grad == "zero" || grad == "straight_through",
                    "grad must be 'zero' or 'straight_through', got '", grad, "'");
  const at::Tensor x = call.request.tensors[0];
  call.be_like("x", x);
  if (!may_have_derivative(x)) return sample(call.request, call.source, call.out);

  if (call.out) prepare_out(*call.out, x.sym_sizes(), x.scalar_type(), x.device());
  const at::Tensor counts = sample(call.request, call.source);
  if (grad == "straight_through") return deliver(with_derivatives_of(x, counts), call.out);
  // A tracer sees only operators, so there the derivative comes from adding poisson_grad's zeros.
  const bool is_seen = !is_plain(call.request, call.source);
  return deliver(is_seen ? counts + poisson_grad(x) : with_derivative(counts, x, zero_map()),
                 call.out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_differentiable(library, "poisson_grad(Tensor grad_out) -> Tensor", poisson_grad_kernel,
                        poisson_grad_with_autograd);
  define_sampler(library, "poisson", portable::distribution_named("poisson"),
                 "Tensor x, str grad='zero', Tensor? out=None, " + kFullShape, poisson);
}

}  // namespace paddle_rng::ops
