// What torch has no public C++ interface for.
#pragma once

#include <ATen/SDPBackend.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include "torch/checks.h"

namespace paddle_rng::ops {

// Whether a mode or a transform is watching this thread, or the tensor is more than plain memory.
bool is_traced();
bool is_traced(const at::Tensor& tensor);

// Whether nothing is traced, so that a call may work on the tensor's memory without operators.
inline bool is_plain(const at::Tensor& tensor) { return !is_traced() && !is_traced(tensor); }

// Whether a dispatch mode, such as that of fake tensors, would get this thread's next operator.
bool is_in_dispatch_mode();

// While it lives, no mode or transform sees this thread's operators.
class Unobserved {
  const c10::impl::ForceDispatchKeyGuard guard_{c10::default_included_set,
                                                c10::default_excluded_set};
};

// A number for the backward pass that this thread is in, or -1.
EXPORTED int current_backward_pass();

// Each thread numbers the autograd nodes that it makes.
struct NodeNumber {
  uint64_t thread, number;
};
NodeNumber next_node_number();
std::optional<NodeNumber> running_node_number();

// Whether hooks would pack the tensors that autograd saves now, as in a checkpoint.
bool has_saved_tensor_hooks();

// Whether autograd is following the tensor in forward mode, and whether in either mode.
bool has_tangent(const at::Tensor& tensor);
bool has_derivative(const at::Tensor& tensor);

// A torch.func wrapper may hide a derivative that an outer transform takes.
bool may_have_derivative(const at::Tensor& tensor);

// Throws if autograd could not follow a write to a tensor that requires grad.
void check_writable(const char* name, const at::Tensor& tensor);

// The count of writes that autograd keeps. mark_written adds one, unless it is called below
// autograd, which has counted the write already.
int64_t version_of(const at::Tensor& tensor);
void mark_written(const at::Tensor& tensor);

// An empty tensor, made without the dispatcher, so that no mode sees it.
at::Tensor unseen_empty_on_cpu(c10::IntArrayRef shape, at::ScalarType dtype, bool pinned = false);

// Resizes an operator's `out`, with torch's warning if it was not empty.
void resize_out(const at::Tensor& out, c10::SymIntArrayRef shape);

// Equal for all C++ handles of one tensor.
inline const void* identity_of(const at::Tensor& tensor) { return tensor.unsafeGetTensorImpl(); }

// It serves any kind of device, without that device's headers.
c10::Stream current_stream_of(c10::Device device);

// Stops the device unless all of `condition` is true. The host does not wait, so the error comes
// from a later call.
void assert_on_device(const at::Tensor& condition, const char* message);

// Which of its kernels torch would use for a call of scaled_dot_product_attention. It throws
// torch's error if none of the enabled kernels takes the call. No mode or subclass sees the
// question, so fake tensors and DTensors get the answer for their device, as they do in torch.
at::SDPBackend attention_backend(const at::Tensor& query, const at::Tensor& key,
                                 const at::Tensor& value, MaybeTensor mask, double p,
                                 bool is_causal, std::optional<double> scale, bool is_grouped);

// Attention with its weights written out, which calls torch's dropout on them.
at::Tensor written_out_attention(const at::Tensor& query, const at::Tensor& key,
                                 const at::Tensor& value, const std::optional<at::Tensor>& mask,
                                 double p, bool is_causal, std::optional<double> scale,
                                 bool is_grouped);

// While it lives, operators skip autograd.
using BelowAutograd = at::AutoDispatchBelowADInplaceOrView;

template <class Function, class... Arguments>
at::Tensor below_autograd(Function function, const Arguments&... arguments) {
  const BelowAutograd below;
  return function(arguments...);
}

}  // namespace paddle_rng::ops
