#include "torch/child_keys.h"

#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "core/portable/keys.h"
#include "torch/job.h"

namespace paddle_rng::ops {

at::Tensor child_keys(const at::Tensor& keys, const at::Tensor& data, portable::Origin origin) {
  if (takes_host_route(keys.device())) {
    return child_keys(keys.cpu(), data.cpu(), origin).to(keys.device());
  }
  const at::Tensor children = at::empty_symint(keys.sym_sizes(), keys.options());
  if (keys.is_meta()) return children;
  const c10::DeviceGuard guard(keys.device());
  const at::Tensor parents = keys.contiguous(), numbers = data.contiguous();
  const auto derive_with = [&](auto derive) {
    derive(static_cast<const portable::Key*>(parents.const_data_ptr()),
           numbers.const_data_ptr<int64_t>(), origin, numbers.numel(),
           static_cast<portable::Key*>(children.data_ptr()));
  };
  if (keys.is_cpu()) {
    derive_with(portable::derive_on_cpu);
  } else if constexpr (kWithCuda) {
    derive_with(portable::derive_on_cuda);
  }
  return children;
}

}  // namespace paddle_rng::ops
