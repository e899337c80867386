#include "torch/dispatch/sample.h"

#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "torch/dispatch/traced.h"
#include "torch/private_api/internals.h"
#include "torch/sources/sample_keys.h"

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

// The source for a job that the host draws in the place of a device without kernels.
SourceOptions on_host_for(c10::Device device, const Request& request, SourceOptions source) {
  const StreamChoice choice = source.choice();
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
  source.destination = device;
  return source;
}

// The request with its tensors as kernels read them: on their device, and with real parameters in a
// floating dtype. It is empty if they are so already.
std::optional<Request> readable_on(c10::Device device, const Request& request) {
  std::optional<Request> changed;
  for (int i = 0; i < kMaxParameters; ++i) {
    const at::Tensor& tensor = request.tensors[i];
    if (!tensor.defined()) continue;
    const bool widens =
        request.distribution->parameters[i].kind == Parameter::kReal && !tensor.is_floating_point();
    if (!widens && tensor.device() == device) continue;
    if (!changed) changed = request;
    changed->tensors[i] = tensor.to(device).to(widens ? at::kDouble : tensor.scalar_type());
  }
  return changed;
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
  const auto is_dense = [&](const at::Tensor& tensor) {
    return !tensor.defined() || (tensor.is_contiguous() && tensor.numel() >= job.output.numel());
  };
  return job.output.is_contiguous() && std::ranges::all_of(job.request.tensors, is_dense);
}

}  // namespace

void check_elements(const Request& request) {
  if (!is_served_by_host(*request.device)) return;
  const Request near = readable_on(at::kCPU, request).value_or(request);
  const at::Tensor output = at::empty_symint(near.output_shape(), at::TensorOptions(near.dtype));
  const Job job(near, output);
  if (job.fits) near.distribution->check_elements(job.draw);
}

void move_to_host(Request& request, SourceOptions& source) {
  const c10::Device device = *request.device;
  if (!takes_host_route(device)) return;
  // A graph on a card stays there, since its draws find their source by their device.
  if ((device.is_cuda() || amd_card(device)) && !is_plain(request, source)) return;
  source = on_host_for(device, request, source);
  request.device = at::kCPU;
  for (at::Tensor& tensor : request.tensors) {
    if (tensor.defined()) tensor = tensor.cpu();
  }
}

at::Tensor moved_back(const at::Tensor& result, const SourceOptions& source) {
  return source.destination ? result.to(*source.destination) : result;
}

void draw_into(const at::Tensor& output, const Request& request, const SourceOptions& source,
               const at::Tensor& mask) {
  if (!has_kernels(output.device())) {
    return draw_by_copy(output, request, on_host_for(output.device(), request, source), mask,
                        at::kCPU);
  }
  if (const auto changed = readable_on(output.device(), request))
    return draw_into(output, *changed, source, mask);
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
