#include "ops/core/eager.h"

#include <ATen/ops/empty_like.h>
#include <c10/core/DeviceGuard.h>

#include <limits>

#include "launch/cpu/convert.h"
#include "launch/cuda/runtime.h"
#include "ops/core/state_lock.h"

namespace paddle_rng::ops {
namespace {

// On CUDA a bad element gives NaN instead, because looking would make the host wait.
void check_input(const Draw& draw) {
  if (draw.distribution == Distribution::kPoisson) {
    const auto rate = cpu::input_outside(draw.arrays, 0, std::numeric_limits<double>::max());
    TORCH_CHECK_VALUE(!rate, "x must hold finite, non-negative rates, got ", *rate);
  } else if (draw.distribution == Distribution::kBernoulli) {
    const auto p = cpu::input_outside(draw.arrays, 0, 1);
    TORCH_CHECK_VALUE(!p, "x must hold probabilities in [0, 1], got ", *p);
  }
}

void draw_on_host_and_copy(const at::Tensor& output, Request request, const Source& source,
                           const at::Tensor& mask) {
  if (output.is_cuda()) {
    TORCH_WARN_ONCE(
        "paddle_rng was built without CUDA kernels, so GPU tensors get the CPU's numbers, copied "
        "over; stream 'paddle' means paddle_cpu. For an NVIDIA card, reinstall it with nvcc on the "
        "PATH. It has no kernels for AMD cards");
  }
  const auto on_host = [](const at::Tensor& like) {
    return like.defined() ? at::empty_like(like, like.options().device(at::kCPU)) : like;
  };
  const at::Tensor host_output = on_host(output), host_mask = on_host(mask);
  if (request.input.defined()) request.input = request.input.cpu();
  draw_into(host_output, request, source, host_mask);
  output.copy_(host_output);
  if (mask.defined()) mask.copy_(host_mask);
}

void draw_from_copy_of_state(const at::Tensor& output, const Request& request, Source source,
                             const at::Tensor& mask) {
  const at::Tensor state = *source.state;
  const StateLock lock(state.unsafeGetTensorImpl());
  source.state = state.cpu();
  draw_into(output, request, source, mask);
  state.copy_(*source.state);
}

}  // namespace

bool has_kernels(c10::Device device) { return device.is_cpu() || (kWithCuda && device.is_cuda()); }

void draw_into(const at::Tensor& output, const Request& request, const Source& source,
               const at::Tensor& mask) {
  if (!has_kernels(output.device())) return draw_on_host_and_copy(output, request, source, mask);
  if (source.state && !has_kernels(source.state->device())) {
    return draw_from_copy_of_state(output, request, source, mask);
  }
  const c10::DeviceGuard guard(output.device());
  const at::Tensor input = request.input.defined() ? request.input.contiguous() : at::Tensor();
  Job job = {request.draw(), output.device()};
  job.draw.region = request.runs();
  job.draw.arrays = {request.dtype, output.numel(), output.mutable_data_ptr(),
                     input.defined() ? input.const_data_ptr() : nullptr,
                     mask.defined() ? mask.mutable_data_ptr<uint8_t>() : nullptr};
  if (output.is_cpu()) check_input(job.draw);
  source.draw(job);
}

}  // namespace paddle_rng::ops
