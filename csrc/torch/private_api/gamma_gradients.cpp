#include "torch/private_api/gamma_gradients.h"

#include <ATen/ops/_dirichlet_grad.h>
#include <ATen/ops/_standard_gamma_grad.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros_like.h>

#include "torch/private_api/internals.h"
#include "torch/private_api/linear_map.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

// An operator of ours, because torch's have no rule for meta tensors or for vmap.
at::Tensor slope_kernel(const at::Tensor& concentration, const at::Tensor& sample,
                        MaybeTensor total) {
  TORCH_CHECK_VALUE(sample.sym_sizes().equals(concentration.sym_sizes()),
                    "sample does not fit concentration");
  if (sample.is_meta()) return at::empty_symint(sample.sym_sizes(), sample.options());
  return (total ? at::_dirichlet_grad(sample, concentration, *total)
                : at::_standard_gamma_grad(concentration, sample))
      .contiguous();
}

at::Tensor slope(const at::Tensor& concentration, const at::Tensor& sample, MaybeTensor total) {
  static const auto op = find_operator("_implicit_slope", slope_kernel);
  return op.call(concentration, sample, total);
}

at::Tensor slope_with_autograd(const at::Tensor& concentration, const at::Tensor& sample,
                               MaybeTensor total) {
  at::Tensor result = below_autograd(slope, concentration, sample, total);
  const auto refuse = [](const at::Tensor&, const at::Tensor&, double) -> at::Tensor {
    TORCH_CHECK_NOT_IMPLEMENTED(
        false, "gamma, beta and dirichlet have only first derivatives, and only in backward mode");
  };
  return with_derivative(std::move(result), concentration, {"ImplicitSlopeBackward", refuse});
}

at::Tensor sloped_kernel(const at::Tensor& x, const at::Tensor&) { return at::zeros_like(x); }

// Zeros whose derivative with respect to x is `slope`. Only a second derivative reaches the slope.
at::Tensor sloped_zeros(const at::Tensor& x, const at::Tensor& slope) {
  static const auto op = find_operator("_sloped_zeros", sloped_kernel);
  return op.call(x, slope);
}

at::Tensor sloped_with_autograd(const at::Tensor& x, const at::Tensor& slope) {
  at::Tensor zeros = below_autograd(sloped_zeros, x, slope);
  const auto times = [](const at::Tensor& x, const at::Tensor& slope, double) {
    return x.mul(slope);
  };
  return with_derivative(std::move(zeros), x, {"ImplicitBackward", times, slope});
}

}  // namespace

at::Tensor gamma_surrogate(const at::Tensor& concentration, const at::Tensor& sample) {
  return sloped_zeros(concentration, slope(concentration, sample, std::nullopt));
}

at::Tensor share_surrogate(const at::Tensor& concentration, const at::Tensor& total,
                           const at::Tensor& share) {
  return sloped_zeros(concentration, slope(concentration, share, total.detach().expand_as(share)));
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_differentiable(
      library, "_implicit_slope(Tensor concentration, Tensor sample, Tensor? total) -> Tensor",
      slope_kernel, slope_with_autograd);
  define_differentiable(library, "_sloped_zeros(Tensor x, Tensor slope) -> Tensor", sloped_kernel,
                        sloped_with_autograd);
}

}  // namespace paddle_rng::ops
