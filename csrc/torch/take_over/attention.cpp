// Attention with the mask of dropout on (batch, heads, queries, keys). torch's fused kernels have
// masks of their own, so this takes ours, or else torch's written-out form.
#include <ATen/ops/ones.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

#include "torch/private_api/internals.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {
namespace {

void scaled_dot_product_attention(FusedAttention fused, Routed& call) {
  const at::Tensor &query = call.tensor(0), &key = call.tensor(1), &value = call.tensor(2);
  std::optional<at::Tensor> mask = call.arguments[3].toOptional<at::Tensor>();
  const double p = call.number(4);
  // Other inputs are left to torch, which refuses them or has nothing to drop.
  const auto is_usual = [&](const at::Tensor& each) {
    return each.dtype() == query.dtype() && each.device() == query.device() && each.dim() >= 2 &&
           each.sym_numel().maybe_as_int() != 0;
  };
  if (!(p > 0) || !is_usual(query) || !is_usual(key) || !is_usual(value)) return;
  if (mask && mask->scalar_type() == at::kBool) {
    mask = at::zeros_like(*mask, query.scalar_type()).masked_fill(mask->logical_not(), -INFINITY);
  }
  if (mask && mask->dtype() != query.dtype() && mask->dtype() != at::kFloat) return;
  const bool is_causal = call.arguments[5].toBool(), is_grouped = call.arguments[7].toBool();
  const auto scale = call.arguments[6].toOptional<double>();
  if (call.is_portable()) {
    if (auto result = fused(query, key, value, mask, p, is_causal, scale, is_grouped)) {
      return call.results.push_back(*result);
    }
  }
  // torch's fused kernels take both kinds of mask at once, but its written-out form does not.
  if (mask && is_causal) {
    const at::Tensor all =
        at::ones_symint({query.sym_size(-2), key.sym_size(-2)}, mask->options().dtype(at::kBool));
    mask = at::where(all.tril(), *mask, -INFINITY);
  }
  call.results = {
      written_out_attention(query, key, value, mask, p, is_causal && !mask, scale, is_grouped)};
}

}  // namespace

std::vector<Route> attention(FusedAttention fused) {
  return {
      {"scaled_dot_product_attention", {""}, std::bind_front(scaled_dot_product_attention, fused)}};
}

}  // namespace paddle_rng::ops::routes
