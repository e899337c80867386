#include "torch/private_api/attention_backend.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>

namespace paddle_rng::ops {

at::SDPBackend attention_backend(const at::Tensor& query, const at::Tensor& key,
                                 const at::Tensor& value, const std::optional<at::Tensor>& mask,
                                 double p, bool is_causal, std::optional<double> scale,
                                 bool is_grouped) {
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

}  // namespace paddle_rng::ops
