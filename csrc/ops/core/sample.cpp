#include "ops/core/sample.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>

#include "ops/core/eager.h"
#include "ops/core/limits.h"
#include "ops/core/linear_map.h"
#include "ops/core/traced.h"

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

bool can_draw_into(const at::Tensor& out, c10::SymIntArrayRef shape, const Request& request,
                   const Source& source) {
  if (!out.is_contiguous() || !out.sym_sizes().equals(shape) || has_derivative(out)) return false;
  const auto shares = [&](const std::optional<at::Tensor>& other) {
    return other && other->defined() && out.is_alias_of(*other);
  };
  return !shares(source.key) && !shares(source.seed_tensor) &&
         (!shares(request.input) || out.is_same(request.input));
}

c10::Device output_device(const Request& request, const Source& source, Out out) {
  const c10::Device device =
      request.device.value_or(out ? out->device() : source.device().value_or(at::kCPU));
  for (const auto* tensor : {&source.key, &source.state, &source.seed_tensor}) {
    TORCH_CHECK_VALUE(!*tensor || !(*tensor)->is_meta() || device.is_meta(),
                      "the key, seed or state is on meta, and has no numbers to give on ", device);
  }
  return device;
}

}  // namespace

bool is_plain(const Request& request, const Source& source) {
  const auto traced = [](const std::optional<at::Tensor>& t) { return t && is_traced(*t); };
  return !is_traced() && !(request.input.defined() && is_traced(request.input)) &&
         !traced(source.key) && !traced(source.state) && !traced(source.seed_tensor);
}

void prepare_out(const at::Tensor& out, c10::SymIntArrayRef shape, at::ScalarType dtype,
                 c10::Device device) {
  check_strided("out", out);
  TORCH_CHECK_TYPE(out.scalar_type() == dtype, "out must have dtype ", name_of(dtype), ", got ",
                   name_of(out.scalar_type()));
  TORCH_CHECK_VALUE(
      out.device() == device || (!device.has_index() && out.device().type() == device.type()),
      "out must be on ", device, ", got ", out.device());
  TORCH_CHECK_VALUE(out.sym_sizes().equals(shape) || (out.sym_numel() == 0 && !out.requires_grad()),
                    "out must have shape ", shape, " or no elements, got ", out.sym_sizes());
  TORCH_CHECK_VALUE(is_traced(out) || out.sym_sizes().equals(shape) || out.storage().resizable(),
                    "out must have shape ", shape, ", as its storage cannot be resized");
  TORCH_CHECK_VALUE(!may_overlap_itself(out), "out has elements that share memory (strides ",
                    out.sym_strides(), "): clone it first");
  TORCH_CHECK_VALUE(!out.is_inference() || c10::InferenceMode::is_enabled(),
                    "out is an inference tensor, which only inference mode may write to");
  if (out.requires_grad() && at::GradMode::is_enabled()) {
    TORCH_CHECK_VALUE(!(out.is_view() ? out._base() : out).is_leaf(),
                      "the tensor to fill is a leaf that requires grad: use torch.no_grad()");
    torch::autograd::check_inplace(out, /*requires_grad=*/true);
  }
  if (!is_traced() && !is_traced(out) && !out.sym_sizes().equals(shape)) {
    out.tensor_data().resize__symint(shape);
  }
}

at::Tensor deliver(const at::Tensor& result, Out out) {
  if (!out) return result;
  if (!out->sym_sizes().equals(result.sym_sizes())) out->resize__symint(result.sym_sizes());
  const bool overlaps = !is_traced(result) && !is_traced(*out) && out->is_alias_of(result);
  return out->copy_(overlaps ? result.clone() : result);
}

at::Tensor sample(const Request& request, const Source& source, Out out, const at::Tensor& mask) {
  check_limits(request);
  source.check();
  const c10::SymDimVector shape = request.output_shape();
  c10::Device device = output_device(request, source, out);
  if (out) {
    prepare_out(*out, shape, request.dtype, device);
    TORCH_CHECK_VALUE(!source.state || is_traced(*out) || !out->is_alias_of(*source.state),
                      "out shares memory with the generator's state");
    device = out->device();
  }

  if (!is_plain(request, source) || device.is_meta()) {
    // The kernel checks too, but meta tensors never reach it.
    if (!request.low.is_symbolic() && !request.last.is_symbolic()) {
      source.numbers().check(request.draw(), device);
    }
    return deliver(draw_traced(request, device, source), out);
  }
  if (out && !is_traced(*out) && can_draw_into(*out, shape, request, source)) {
    draw_into(*out, request, source, mask);
    torch::autograd::impl::bump_version(*out);
    return *out;
  }
  const at::Tensor result = at::empty_symint(shape, at::TensorOptions(device).dtype(request.dtype));
  draw_into(result, request, source, mask);
  return deliver(result, out);
}

at::Tensor fill(const at::Tensor& x, Distribution distribution, const Parameters& parameters,
                at::OptionalSymIntArrayRef full_shape, const Common& common) {
  Request request = request_like(distribution, x, full_shape, common.region);
  request.parameters = parameters;
  return sample(request, common.source, x);
}

}  // namespace paddle_rng::ops
