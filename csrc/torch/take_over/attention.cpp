// Attention with the mask of dropout on (batch, heads, queries, keys). torch's fused kernels have
// masks of their own, so this takes ours, or else torch's written-out form. The kernel that torch
// would have chosen still decides which calls are refused, and the strides of the result.
#include <ATen/Context.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/where.h>

#include "torch/attention/attention.h"
#include "torch/private_api/internals.h"
#include "torch/sources/sample_axes.h"
#include "torch/take_over/take_over.h"

namespace paddle_rng::ops::routes {
namespace {

AxisOrder layout_of_result(at::SDPBackend backend, const at::Tensor& query) {
  if (backend == at::SDPBackend::efficient_attention) return {0, 2, 1, 3};
  AxisOrder order = {0, 1, 2, 3};
  if (backend == at::SDPBackend::math) return order;
  // Newer versions of torch give three axes to a fused kernel as a batch of one.
  if (query.dim() == 3) return layout_of_result(backend, query.unsqueeze(0));
  if (query.dim() != 4) return order;
  // Flash attention pads the width to a multiple of 8, which makes its inputs contiguous.
  if (TORCH_GUARD_OR_FALSE((query.sym_size(3) % 8).sym_ne(0))) return order;
  // The query's order. As in empty_like, an expanded axis keeps its place.
  const c10::SymIntArrayRef strides = query.sym_strides();
  for (const auto& [outer, inner] : {std::pair(0, 1), {0, 2}, {1, 2}}) {
    const c10::SymInt& stride = strides[order[outer]];
    if (stride.maybe_as_int() != 0 && TORCH_GUARD_OR_FALSE(stride.sym_lt(strides[order[inner]]))) {
      std::swap(order[outer], order[inner]);
    }
  }
  return order;
}

at::Tensor with_layout(const at::Tensor& result, const AxisOrder& order) {
  if (std::ranges::is_sorted(order)) return result;
  if (result.dim() == 3) return with_layout(result.unsqueeze(0), order).squeeze(0);
  if (result.dim() != 4) return result;
  return result.permute(order).contiguous().movedim({0, 1, 2, 3}, order);
}

bool can_fuse(const std::vector<at::Tensor>& tensors) {
  if (std::ranges::any_of(tensors, has_tangent)) return false;
  const c10::Device device = tensors[0].device();
  const bool are_plain = std::ranges::all_of(tensors, [](const auto& x) { return is_plain(x); });
  if (!are_plain || !device.is_cuda()) return python.can_fuse(tensors);
  // For plain tensors the answer depends only on the card.
  static std::array<std::atomic<bool>, 128> has_fused;
  std::atomic<bool>& can = has_fused[device.index()];
  return can || (can = python.can_fuse(tensors));
}

void scaled_dot_product_attention(Routed& call) {
  const at::Tensor &query = call.tensor(0), &key = call.tensor(1), &value = call.tensor(2);
  std::optional<at::Tensor> mask = call.arguments[3].toOptional<at::Tensor>();
  const double p = call.number(4);
  // Other inputs are left to torch, which refuses them or has nothing to drop.
  const auto is_usual = [&](const at::Tensor& each) {
    return each.dtype() == query.dtype() && each.device() == query.device() && each.dim() >= 2 &&
           each.sym_numel().maybe_as_int() != 0;
  };
  if (!(p > 0) || !is_usual(query) || !is_usual(key) || !is_usual(value)) return;
  const bool is_boolean = mask && mask->scalar_type() == at::kBool;
  if (mask && !is_boolean && mask->dtype() != query.dtype() && mask->dtype() != at::kFloat) return;
  const bool is_causal = call.arguments[5].toBool(), is_grouped = call.arguments[7].toBool();
  const auto scale = call.arguments[6].toOptional<double>();

  const auto backend = attention_backend(query, key, value, mask, p, is_causal, scale, is_grouped);
  const bool is_math = backend == at::SDPBackend::math;
  if (is_math && mask && is_causal) return;  // Only its fused kernels take both at once.
  const Hinting hinting({AxisHint::kAttention});
  const AxisOrder layout = layout_of_result(backend, query);
  const at::Context& settings = at::globalContext();
  const bool may_fuse = call.is_portable() && (!is_math || settings.userEnabledFlashSDP() ||
                                               settings.userEnabledMemEfficientSDP());
  std::vector<at::Tensor> tensors = {query, key, value};
  if (mask) tensors.push_back(*mask);
  const bool heads_agree =
      query.dim() == 4 && key.dim() == 4 &&
      (is_grouped || key.sym_size(1) == query.sym_size(1) || key.sym_size(1) == 1);
  if (is_traced(query)) {
    const bool is_usual = heads_agree && attention::has_usual_shapes(query, key, value, mask);
    const auto result = python.on_dtensors(tensors, is_usual, is_causal, p, scale, layout);
    if (result) return call.results.push_back(*result);
  }
  if (may_fuse && p < 1 && can_fuse(tensors) && heads_agree &&
      attention::fits_kernels(query, key, value, mask)) {
    const double factor =
        scale ? *scale : 1 / std::sqrt(query.sym_size(3).guard_int(__FILE__, __LINE__));
    call.results = {attention::fused(query, key, value, mask, p, is_causal, factor, layout)};
    return;
  }

  if (mask && mask->dim() == 4 && query.dim() == 3 && key.dim() == 3 && value.dim() == 3) {
    mask = mask->squeeze(0);  // The mask of that batch of one.
  }
  if (is_boolean) mask = at::full_like(*mask, -INFINITY, query.dtype()).masked_fill_(*mask, 0);
  if (mask && is_causal) {
    const at::Tensor all =
        at::ones_symint({query.sym_size(-2), key.sym_size(-2)}, mask->options().dtype(at::kBool));
    mask = at::where(all.tril(), *mask, -INFINITY);
  }
  call.results = {with_layout(
      written_out_attention(query, key, value, mask, p, is_causal && !mask, scale, is_grouped),
      layout)};
}

}  // namespace

std::vector<Route> attentions() {
  return {{"scaled_dot_product_attention", {""}, scaled_dot_product_attention}};
}

}  // namespace paddle_rng::ops::routes
