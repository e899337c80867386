#include "torch/job.h"

namespace paddle_rng::ops {
namespace {

Array array_of(const at::Tensor& tensor) {
  return {const_cast<void*>(tensor.const_data_ptr()), *core_dtype(tensor.scalar_type())};
}

}  // namespace

DrawBuilder::DrawBuilder(Draw& draw, const at::Tensor& output) : draw_(draw) {
  for (const int64_t size : output.sizes()) axes_.push_back({size, {}});
  add(kOutput, output);
  draw.array[kOutput].data = output.mutable_data_ptr();
  draw.grid.first_index = 0;
}

void DrawBuilder::add(int operand, const at::Tensor& tensor) {
  if (!tensor.defined()) return;
  draw_.array[operand] = array_of(tensor);
  const c10::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
  Axis* const first = axes_.end() - sizes.size();
  for (size_t i = 0; i < sizes.size(); ++i)
    first[i].stride[operand] = sizes[i] == 1 ? 0 : strides[i];
}

void DrawBuilder::add_rows(int operand, const at::Tensor& tensor) {
  draw_.array[operand] = array_of(tensor);
  for (int i = 0; i + 1 < tensor.dim(); ++i) axes_[i].stride[operand] = tensor.stride(i);
}

void DrawBuilder::set_pitch(const Request& request, int axis, uint64_t pitch) {
  if (request.region && axes_[axis].size > 0) {
    const Slice slice = request.slice_of(axis);
    draw_.grid.first_index += slice.start.expect_int() * pitch;
    pitch *= slice.step.expect_int();
  }
  axes_[axis].stride[kIndex] = pitch;
}

bool DrawBuilder::index_by(const Request& request, int key_axes) {
  int64_t pitch = 1;
  for (int axis = axes_.size(); axis-- > key_axes; pitch *= request.shape[axis].expect_int()) {
    set_pitch(request, axis, pitch);
  }
  return draw_.grid.assign({axes_.data(), axes_.size()});
}

bool DrawBuilder::index_by(const Request& request, const Placement& placement) {
  draw_.array[kKeys] = array_of(placement.keys);
  if (placement.shifts.defined()) draw_.array[kShifts] = array_of(placement.shifts);
  draw_.key_shift_pitch = placement.key_shift_pitch;
  draw_.shift_pitch = placement.shift_pitch;
  const int rank = axes_.size();
  if (rank > 0) {  // The second part of the first axis comes last. The grid sorts its axes anyway.
    Axis& outer = axes_[0];
    const Axis inner = {placement.inner, outer.stride};
    outer.size /= placement.inner;
    for (int64_t& stride : outer.stride.of) stride *= placement.inner;
    axes_.push_back(inner);
  }
  for (int axis = 0; axis < std::ssize(axes_); ++axis) {
    const Placement::Steps& steps = placement.steps[axis == rank ? 1 : axis == 0 ? 0 : axis + 1];
    axes_[axis].stride[kKeys] = steps.keys;
    axes_[axis].stride[kShifts] = steps.shifts;
    axes_[axis].stride[kIndex] = steps.index;
    if (axis < rank) set_pitch(request, axis, steps.index);
  }
  return draw_.grid.assign({axes_.data(), axes_.size()});
}

bool DrawBuilder::index_by_memory() {
  for (Axis& axis : axes_) axis.stride[kIndex] = axis.stride[kOutput];
  return draw_.grid.assign({axes_.data(), axes_.size()});
}

Job::Job(const Request& request, const at::Tensor& output, const at::Tensor& keys,
         const at::Tensor& mask)
    : request(request), output(output), mask(mask), device(output.device()), destination(device) {
  DrawBuilder builder = with_operands();
  if (keys.defined()) builder.add_rows(kKeys, keys);
  fits = builder.index_by(request, keys.defined() ? keys.dim() - 1 : 0);
}

Job::Job(const Job& plain, const Placement& placement)
    : request(plain.request),
      output(plain.output),
      mask(plain.mask),
      device(plain.device),
      destination(plain.destination) {
  fits = with_operands().index_by(request, placement);
  TORCH_CHECK_VALUE(fits, "pr.per_sample cannot draw so many axes: ", output.sizes());
}

DrawBuilder Job::with_operands() {
  draw.scalars = request.plain_scalars();
  DrawBuilder builder(draw, output);
  builder.add(kMask, mask);
  for (int i = 0; i < kMaxParameters; ++i) {
    const at::Tensor& tensor = request.tensors[i];
    if (request.distribution->parameters[i].kind == Parameter::kRows) {
      builder.add_rows(kParameter + i, tensor);
      draw.scalars.integer[0] = tensor.size(-1);
      draw.scalars.integer[1] = tensor.stride(-1);
    } else {
      builder.add(kParameter + i, tensor);
    }
  }
  return builder;
}

}  // namespace paddle_rng::ops
