#include "torch/dispatch/sample.h"

#include <ATen/MemoryOverlap.h>

#include "torch/private_api/internals.h"

namespace paddle_rng::ops {
namespace {

// Whether two elements of the tensor may share memory. ATen looks only for zero strides.
bool may_overlap_itself(const at::Tensor& tensor) {
  if (is_traced(tensor)) {
    return at::has_internal_overlap(tensor) == at::MemOverlap::Yes && tensor.sym_numel() > 0;
  }
  if (tensor.is_non_overlapping_and_dense()) return false;
  c10::SmallVector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.size(axis) > 1) axes.emplace_back(tensor.stride(axis), tensor.size(axis));
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  return std::ranges::any_of(axes, [&](const auto& axis) {
    return axis.first <= std::exchange(reach, reach + axis.first * (axis.second - 1));
  });
}

}  // namespace

void prepare_out(const at::Tensor& out, c10::SymIntArrayRef shape, at::ScalarType dtype,
                 c10::Device device) {
  check_strided("out", out);
  TORCH_CHECK_TYPE(out.scalar_type() == dtype, "out must have dtype ", name_of(dtype), ", got ",
                   name_of(out.scalar_type()));
  TORCH_CHECK_VALUE(is_on(out, device), "out must be on ", device, ", got ", out.device());
  TORCH_CHECK_VALUE(out.sym_sizes().equals(shape) || (out.sym_numel() == 0 && !out.requires_grad()),
                    "out must have shape ", shape, " or no elements, got ", out.sym_sizes());
  TORCH_CHECK_VALUE(is_traced(out) || out.sym_sizes().equals(shape) || out.storage().resizable(),
                    "out must have shape ", shape, ", as its storage cannot be resized");
  TORCH_CHECK_VALUE(!may_overlap_itself(out), "out has elements that share memory (strides ",
                    out.sym_strides(), "): clone it first");
  TORCH_CHECK_VALUE(!out.is_inference() || c10::InferenceMode::is_enabled(),
                    "out is an inference tensor, which only inference mode may write to");
  if (out.requires_grad() && at::GradMode::is_enabled()) check_writable("the tensor to fill", out);
  if (is_plain(out) && !out.sym_sizes().equals(shape)) {
    out.tensor_data().resize__symint(shape);
  }
}

at::Tensor deliver(const at::Tensor& result, MaybeTensor out) {
  if (!out) return result;
  if (!out->sym_sizes().equals(result.sym_sizes())) out->resize__symint(result.sym_sizes());
  const bool overlaps = !is_traced(result) && !is_traced(*out) && out->is_alias_of(result);
  return out->copy_(overlaps ? result.clone() : result);
}

bool can_draw_into(const at::Tensor& out, const Request& request, const SourceOptions& source) {
  if (is_traced(out) || has_derivative(out)) return false;
  const auto shares = [&](MaybeTensor other) { return other && out.is_alias_of(*other); };
  // `out` may be a parameter itself, since a kernel reads each element before it writes that.
  const auto is_in_the_way = [&](const at::Tensor& other) {
    return other.defined() && out.is_alias_of(other) && !out.is_same(other);
  };
  return !shares(source.key) && !shares(source.seed_tensor) &&
         std::ranges::none_of(request.tensors, is_in_the_way);
}

}  // namespace paddle_rng::ops
