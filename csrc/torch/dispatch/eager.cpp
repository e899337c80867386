#include "torch/dispatch/eager.h"

#include <ATen/ops/bitwise_xor.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "torch/dispatch/operands.h"
#include "torch/private_api/internals.h"
#include "torch/sources/observer.h"
#include "torch/sources/scope.h"
#include "torch/sources/state_lock.h"

namespace paddle_rng::ops {
namespace {

// Draws into contiguous tensors on `device`, from contiguous copies of the parameters.
void draw_by_copy(const at::Tensor& output, Request request, const Source& source,
                  const at::Tensor& mask, c10::Device device) {
  const BelowAutograd below;
  const auto dense = [&](const at::Tensor& like) {
    return like.defined() ? at::empty(output.sizes(), like.options().device(device)) : like;
  };
  const at::Tensor dense_output = dense(output), dense_mask = dense(mask);
  for (at::Tensor& tensor : request.tensors) {
    if (!tensor.defined()) continue;
    tensor =
        (tensor.dim() > output.dim() ? tensor : tensor.expand_as(output)).to(device).contiguous();
  }
  draw_into(dense_output, request, source, dense_mask);
  output.copy_(dense_output);
  if (mask.defined()) mask.copy_(dense_mask);
}

void warn_of_no_kernels(c10::Device device) {
  if (device.is_cuda()) {
    TORCH_WARN_ONCE(
        "paddle_rng was built without CUDA kernels, so GPU tensors get the CPU's numbers, copied "
        "over; stream 'paddle' means paddle_cpu. For an NVIDIA card, reinstall it with nvcc on the "
        "PATH. It has no kernels for AMD cards");
  }
}

void draw_from_copy_of_state(const at::Tensor& output, const Request& request, Source source,
                             const at::Tensor& mask) {
  const at::Tensor state = *source.state;
  const StateLock lock(identity_of(state));
  source.state = state.cpu();
  draw_into(output, request, source, mask);
  state.copy_(*source.state);
}

// The two words of each key lie side by side, on the device.
at::Tensor keys_for(c10::Device device, const at::Tensor& keys) {
  if (!keys.defined()) return keys;
  if (keys.device() != device) check_not_capturing(device, kKeyIsElsewhere);
  const at::Tensor near = keys.to(device);
  return near.stride(-1) == 1 ? near : near.contiguous();
}

bool is_all_dense(const Job& job) {
  return std::ranges::all_of(job.request.tensors,
                             [&](const at::Tensor& tensor) {
                               return !tensor.defined() || (tensor.is_contiguous() &&
                                                            tensor.numel() >= job.output.numel());
                             }) &&
         job.output.is_contiguous();
}

void draw_per_sample(const Job& job, const Source& source, SampleKeys& samples) {
  TORCH_CHECK(job.request.distribution != &kNextKey || job.request.last == 0, kTracedOutside);
  if (!job.request.has_batch_axis()) return source.draw(job);
  const Unobserved unobserved;
  const at::Tensor of_rows = samples.of_rows(job.request.shape[0].expect_int(), job.device);
  const at::Tensor of_place = at::empty({2}, of_rows.options());
  source.draw(Job(key_request(job.device), of_place));
  Source keyed = {.key = at::bitwise_xor(of_rows, of_place)};
  fit_keys(job.request, keyed);
  const Job by_rows(job.request, job.output, *keyed.key, job.mask);
  TORCH_CHECK_VALUE(by_rows.fits, "pr.per_sample cannot draw so many axes: ", job.output.sizes());
  keyed.draw(by_rows);
}

}  // namespace

void check_elements(const at::Tensor& output, const Request& request) {
  if (!output.is_cpu()) return;
  const Job job(request, output);
  if (job.fits) request.distribution->check_elements(job.draw);
}

void draw_into(const at::Tensor& output, const Request& request, const Source& source,
               const at::Tensor& mask) {
  const Scope* scope = source.is_global() ? scope::current() : nullptr;
  if (scope) {
    source.choice();
    check_not_capturing(output.device(), kKeysComeFromHost);
    if (scope->generator) return draw_into(output, request, *scope->generator, mask);
  }
  if (!has_kernels(output.device())) {
    warn_of_no_kernels(output.device());
    return draw_by_copy(output, request, source, mask, at::kCPU);
  }
  if (source.state && !has_kernels(source.state->device())) {
    return draw_from_copy_of_state(output, request, source, mask);
  }
  for (int i = 0; i < kMaxParameters; ++i) {
    if (!request.tensors[i].defined() || request.tensors[i].device() == output.device()) continue;
    Request moved = request;
    moved.tensors[i] = request.tensors[i].to(output.device());
    return draw_into(output, moved, source, mask);
  }
  const c10::OptionalDeviceGuard guard(output.is_cpu() ? std::nullopt
                                                       : std::optional(output.device()));
  const at::Tensor keys = keys_for(output.device(), source.batch_of_keys());
  const Job job(request, output, keys, mask);
  if (!job.fits) {
    TORCH_CHECK_VALUE(!is_all_dense(job), "a region and a batch of keys may cut at most ",
                      Grid::kMaxAxes - 1, " axes, got shape ", output.sizes());
    return draw_by_copy(output, request, source, mask, output.device());
  }
  // On CUDA, looking would make the host wait.
  if (output.is_cpu() && request.has_tensors()) request.distribution->check_elements(job.draw);
  observer::report(job, source);
  scope ? draw_per_sample(job, source, *scope->samples) : source.draw(job);
}

}  // namespace paddle_rng::ops
