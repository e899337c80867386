// The routes of torch's dropouts. Most of torch's own kernels keep an element whose uniform is
// small. These keep one whose uniform is large, as Paddle does.
#include <ATen/ops/native_dropout.h>
#include <ATen/ops/rand_like.h>

#include "torch/dispatch/sample.h"
#include "torch/private_api/internals.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {
namespace {

// The arguments are the input, p and whether it is training.
bool drops_some(const Routed& call) {
  return call.arguments[2].toBool() && call.number(1) > 0 && call.number(1) < 1 &&
         call.tensor(0).is_floating_point();
}

template <bool kInPlace>
void element_dropout(Routed& call) {
  if (!drops_some(call)) return;
  const at::Tensor& x = call.tensor(0);
  const at::Tensor result = std::get<0>(at::native_dropout(x, call.number(1), true));
  call.results = {kInPlace ? x.copy_(result) : result};
}

// `factor` or 0 in the input's dtype, for each element or else for each channel of each sample.
at::Tensor kept_of(Routed& call, bool by_channel, double factor) {
  static const Distribution& kKept = portable::distribution_named("torch_kept");
  const at::Tensor& x = call.tensor(0);
  const double p = call.number(1);
  Request request = request_like(x, kKept, {p, factor});
  if (by_channel) std::fill(request.shape.begin() + 2, request.shape.end(), 1);
  if (!by_channel) request.like = x;
  if (call.is_portable() && is_plain(x) && core_dtype(x.scalar_type())) {
    return sample(request, call.source);
  }
  // These steps serve any stream, and Inductor fuses them.
  const at::Tensor like = by_channel ? x.new_empty_symint(request.shape) : x;
  const at::Tensor kept = at::rand_like(like, at::kFloat).ge(p).to(x.scalar_type());
  return factor == 1 ? kept : kept.mul(factor);
}

template <bool kInPlace>
void feature_dropout(Routed& call) {
  const at::Tensor& x = call.tensor(0);
  if (!drops_some(call) || x.dim() < 2) return;
  const at::Tensor factor = kept_of(call, /*by_channel=*/true, 1 / (1 - call.number(1)));
  call.results = {kInPlace ? x.mul_(factor) : x.mul(factor)};
}

// Klambauer et al., 2017: dropped elements go to SELU's limit, and mean and variance are restored.
template <bool kInPlace, bool kByChannel>
void alpha_dropout(Routed& call) {
  constexpr double kLimit = -1.7580993408473766;
  const at::Tensor& x = call.tensor(0);
  const double p = call.number(1);
  const bool paddle_draws_anyway = p == 0 && call.arguments[2].toBool() && !call.is_portable();
  if (!(drops_some(call) || paddle_draws_anyway) || (kByChannel && x.dim() < 2)) return;
  const double scale = 1 / std::sqrt((1 - p) * (1 + p * kLimit * kLimit));
  const at::Tensor kept = kept_of(call, kByChannel, 1), factor = kept.mul(scale);
  const at::Tensor shift = kept.sub_(1).mul_(-kLimit * scale).sub_(kLimit * scale * p);
  call.results = {kInPlace ? x.mul_(factor).add_(shift) : x.mul(factor).add_(shift)};
}

}  // namespace

std::vector<Route> dropouts() {
  return {
      {"dropout", {""}, element_dropout<false>},
      {"dropout_", {""}, element_dropout<true>},
      {"feature_dropout", {""}, feature_dropout<false>},
      {"feature_dropout_", {""}, feature_dropout<true>},
      {"alpha_dropout", {""}, alpha_dropout<false, false>},
      {"alpha_dropout_", {""}, alpha_dropout<true, false>},
      {"feature_alpha_dropout", {""}, alpha_dropout<false, true>},
      {"feature_alpha_dropout_", {""}, alpha_dropout<true, true>},
  };
}

}  // namespace paddle_rng::ops::routes
