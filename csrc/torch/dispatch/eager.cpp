#include "torch/dispatch/sample.h"

#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "torch/private_api/internals.h"
#include "torch/sources/place_source.h"

namespace paddle_rng::ops {
namespace {

// Draws into contiguous tensors on `device`, from contiguous copies of the parameters.
void draw_by_copy(const at::Tensor& output, Request request, const SourceOptions& source,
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

void check_without_kernels(c10::Device device, const Request& request, const StreamChoice& choice) {
  if (!device.is_cuda()) return;
  StreamChoice as_on_gpu = choice;
  as_on_gpu.stream = Stream::kPaddleGpu;
  TORCH_CHECK_VALUE(
      choice.stream != Stream::kPaddle || as_on_gpu.on(device, request) == Stream::kPaddleCpu,
      "paddle_rng was built without CUDA kernels, so the stream 'paddle' cannot give this card's "
      "numbers. Choose 'paddle_cpu', or 'paddle_gpu' with card=. Reinstall it with nvcc on the "
      "PATH if this is an NVIDIA card");
  TORCH_WARN_ONCE(
      "paddle_rng was built without CUDA kernels, so GPU tensors get the CPU's numbers, copied "
      "over. For an NVIDIA card, reinstall it with nvcc on the PATH. It has no kernels for AMD "
      "cards");
}

// A batch of keys as kernels read it: on their device, with each key's two words side by side.
at::Tensor keys_for(c10::Device device, const at::Tensor& keys) {
  if (!keys.defined()) return keys;
  if (keys.device() != device) check_not_capturing(device, kKeyIsElsewhere);
  const at::Tensor near = keys.to(device);
  return near.stride(-1) == 1 ? near : near.contiguous();
}

std::optional<Placement> placement_for(const Job& job, const SourceOptions& source) {
  if (source.is_for_samples) {
    check_not_capturing(job.device, kKeysComeFromHost);
    return sample_keys_in_force()->place(job.request, job.device);
  }
  if (!source.tables) return std::nullopt;
  const auto near = [&](const at::Tensor& table) { return keys_for(job.device, table); };
  return placement_of({near(source.tables->rows), near(source.tables->shifts)}, job.request);
}

bool is_all_dense(const Job& job) {
  return std::ranges::all_of(job.request.tensors,
                             [&](const at::Tensor& tensor) {
                               return !tensor.defined() || (tensor.is_contiguous() &&
                                                            tensor.numel() >= job.output.numel());
                             }) &&
         job.output.is_contiguous();
}

}  // namespace

void check_elements(const at::Tensor& output, const Request& request) {
  if (!output.is_cpu()) return;
  const Job job(request, output);
  if (job.fits) request.distribution->check_elements(job.draw);
}

void draw_into(const at::Tensor& output, const Request& request, const SourceOptions& source,
               const at::Tensor& mask) {
  if (!has_kernels(output.device())) {
    check_without_kernels(output.device(), request, source.choice());
    SourceOptions for_device = source;
    for_device.destination = output.device();
    return draw_by_copy(output, request, for_device, mask, at::kCPU);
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
  // On CUDA, checking the elements would make the host wait.
  if (output.is_cpu() && request.has_tensors()) request.distribution->check_elements(job.draw);
  const std::optional<Placement> placement = placement_for(job, source);
  placement ? source.draw(Job(job, *placement)) : source.draw(job);
}

}  // namespace paddle_rng::ops
