// A request together with the memory that it is drawn into.
#pragma once

#include "core/host.h"
#include "core/with_cuda.h"
#include "torch/placement.h"
#include "torch/request.h"

namespace paddle_rng::ops {

// Whether there are kernels for the device. Any other gets the host's result, copied over.
inline bool has_kernels(c10::Device device) {
  return device.is_cpu() || (kWithCuda && device.is_cuda());
}

// Whether results have to be copied to the device. Meta has no kernels, but no memory either.
inline bool takes_host_route(c10::Device device) {
  return !has_kernels(device) && !device.is_meta();
}

// Whether the host draws for the device. It can then look at a tensor's elements at no great cost.
inline bool is_served_by_host(c10::Device device) {
  return device.is_cpu() || takes_host_route(device);
}

// Fills in a Draw from tensors that broadcast to an output.
class DrawBuilder {
 public:
  DrawBuilder(Draw& draw, const at::Tensor& output);

  // It ignores an undefined tensor.
  void add(int operand, const at::Tensor& tensor);
  // For a tensor of rows or keys. Its axes but the last match the output's first axes.
  void add_rows(int operand, const at::Tensor& tensor);

  // Call one of these last. They number the elements in C order, by their coordinates in their
  // samples, and by their place in memory. Each returns false if the grid has too many axes.
  bool index_by(const Request& request, int key_axes);
  bool index_by(const Request& request, const Placement& placement);
  bool index_by_memory();

 private:
  void set_pitch(const Request& request, int axis, uint64_t pitch);

  Draw& draw_;
  c10::SmallVector<Axis, 6> axes_;
};

// All of its tensors lie on the current device, which has kernels.
struct Job {
  // `keys` is a batch of keys, or undefined. `mask` may be given to dropout.
  Job(const Request& request, const at::Tensor& output, const at::Tensor& keys = {},
      const at::Tensor& mask = {});
  // The same draw inside pr.per_sample. The placement must outlive it.
  Job(const Job& plain, const Placement& placement);

  // How many draws it counts as: one, or one for each key that it takes.
  int64_t calls() const { return request.distribution == &kNextKey ? output.numel() / 2 : 1; }

  const Request& request;
  const at::Tensor& output;
  const at::Tensor mask;
  const c10::Device device;
  c10::Device destination;  // Where the result is for. It differs for a device without kernels.
  Draw draw;
  bool fits;  // False if it has more axes than a grid holds.

 private:
  DrawBuilder with_operands();
};

}  // namespace paddle_rng::ops
