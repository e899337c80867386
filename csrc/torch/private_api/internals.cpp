#include "torch/private_api/internals.h"

#include <ATen/EmptyTensor.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/csrc/autograd/graph_task.h>

namespace paddle_rng::ops {

bool is_traced() {
  return !c10::default_included_set.isSupersetOf(c10::impl::tls_local_dispatch_key_set().included_);
}

bool is_traced(const at::Tensor& tensor) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kWrappers({Python, Functionalize, Batched, FuncTorchBatched,
                                           FuncTorchGradWrapper, Negative, Conjugate, ZeroTensor});
  return tensor.is_meta() || tensor.key_set().has_any(kWrappers);
}

bool is_in_dispatch_mode() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  return (keys.included_ - keys.excluded_).has(c10::DispatchKey::Python);
}

int current_backward_pass() { return torch::autograd::get_current_graph_task_id(); }

NodeNumber next_node_number() {
  return {at::RecordFunction::currentThreadId(), at::sequence_number::peek()};
}

std::optional<NodeNumber> running_node_number() {
  const auto node = torch::autograd::get_current_node();
  return node ? std::optional(NodeNumber{node->thread_id(), node->sequence_nr()}) : std::nullopt;
}

bool has_saved_tensor_hooks() {
  return !at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
}

bool has_tangent(const at::Tensor& tensor) { return tensor._fw_grad(0).defined(); }

bool has_derivative(const at::Tensor& tensor) {
  return (tensor.requires_grad() && at::GradMode::is_enabled()) || has_tangent(tensor);
}

bool may_have_derivative(const at::Tensor& tensor) {
  using enum c10::DispatchKey;
  return has_derivative(tensor) ||
         tensor.key_set().has_any(c10::DispatchKeySet({FuncTorchBatched, FuncTorchGradWrapper}));
}

void check_writable(const char* name, const at::Tensor& tensor) {
  TORCH_CHECK_VALUE(!(tensor.is_view() ? tensor._base() : tensor).is_leaf(), name,
                    " is a leaf that requires grad: use torch.no_grad()");
  torch::autograd::check_inplace(tensor, /*requires_grad=*/true);
}

int64_t version_of(const at::Tensor& tensor) { return tensor._version(); }

void mark_written(const at::Tensor& tensor) {
  if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::ADInplaceOrView)) return;
  torch::autograd::impl::bump_version(tensor);
}

at::Tensor unseen_empty_on_cpu(c10::IntArrayRef shape, at::ScalarType dtype, bool pinned) {
  return at::detail::empty_cpu(shape, dtype, pinned);
}

void resize_out(const at::Tensor& out, c10::SymIntArrayRef shape) {
  at::native::resize_output_symint(out, shape);
}

c10::Stream current_stream_of(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

void assert_on_device(const at::Tensor& condition, const char* message) {
  at::_assert_async(condition.all(), message);
}

at::SDPBackend attention_backend(const at::Tensor& query, const at::Tensor& key,
                                 const at::Tensor& value, MaybeTensor mask, double p,
                                 bool is_causal, std::optional<double> scale, bool is_grouped) {
  static const auto choice = c10::Dispatcher::singleton()
                                 .findSchemaOrThrow("aten::_fused_sdp_choice", "")
                                 .typed<at::_ops::_fused_sdp_choice::schema>();
  const c10::Device device = query.device();
  const c10::DispatchKey backend = c10::computeDispatchKey(std::nullopt, at::kStrided, device);
  // The operator refuses any mask from another device. The math kernel takes a scalar from the CPU.
  if (!choice.hasKernelForDispatchKey(backend) || (mask && mask->device() != device)) {
    return at::SDPBackend::math;
  }
  return static_cast<at::SDPBackend>(choice.redispatch(
      c10::DispatchKeySet(backend), query, key, value, mask, p, is_causal, scale, is_grouped));
}

at::Tensor written_out_attention(const at::Tensor& query, const at::Tensor& key,
                                 const at::Tensor& value, MaybeTensor mask, double p,
                                 bool is_causal, std::optional<double> scale, bool is_grouped) {
  return std::get<0>(at::_scaled_dot_product_attention_math(
      query, key, value, mask, p, is_causal, /*dropout_mask=*/std::nullopt, scale, is_grouped));
}

}  // namespace paddle_rng::ops
