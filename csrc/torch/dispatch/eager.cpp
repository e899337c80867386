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
    tensor = tensor.to(device);
    tensor = (tensor.dim() > output.dim() ? tensor : tensor.expand_as(output)).contiguous();
  }
  draw_into(dense_output, request, source, dense_mask);
  output.copy_(dense_output);
  if (mask.defined()) mask.copy_(dense_mask);
}

void check_without_kernels(c10::Device device, const Request& request, const StreamChoice& choice) {
  if (amd_card(device)) {
    TORCH_WARN_ONCE("paddle_rng has no kernels for AMD cards, so it draws on the CPU and copies");
  } else if (device.is_cuda()) {
    StreamChoice as_on_gpu = choice;
    as_on_gpu.stream = Stream::kPaddleGpu;
    TORCH_CHECK_VALUE(
        choice.stream != Stream::kPaddle || as_on_gpu.on(device, request) == Stream::kPaddleCpu,
        "paddle_rng was built without CUDA kernels, so the stream 'paddle' cannot give this card's "
        "numbers. Choose 'paddle_cpu', or 'paddle_gpu' or 'paddle_hip' with card=. Reinstall it "
        "with nvcc on the PATH if this is an NVIDIA card");
    TORCH_WARN_ONCE(
        "paddle_rng was built without CUDA kernels, so GPU tensors get the CPU's numbers, copied "
        "over. Reinstall it with nvcc on the PATH");
  }
}

SourceOptions on_host_for(c10::Device device, const Request& request, SourceOptions source) {
  check_without_kernels(device, request, source.choice());
  source.destination = device;
  return source;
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

at::Tensor in_steps(const at::Tensor& x, Request& request, SourceOptions& source,
                    FunctionRef<at::Tensor(const at::Tensor& x)> steps) {
  // A graph on a card keeps its device, by which its draws find their source. Cards have float64.
  const bool is_in_graph = x.is_cuda() && (is_traced() || is_traced(x));
  if (has_kernels(x.device()) || x.is_meta() || is_in_graph) return steps(x);
  source = on_host_for(x.device(), request, source);
  request.device = at::kCPU;
  return steps(x.cpu()).to(x.device());
}

void draw_into(const at::Tensor& output, const Request& request, const SourceOptions& source,
               const at::Tensor& mask) {
  if (!has_kernels(output.device())) {
    return draw_by_copy(output, request, on_host_for(output.device(), request, source), mask,
                        at::kCPU);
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
  Job job(request, output, keys, mask);
  job.destination = source.destination.value_or(job.device);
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
