#include "torch/dispatch/sample.h"

#include "torch/private_api/internals.h"

namespace paddle_rng::ops {
namespace {

// A tensor that stands for a number does not decide the result's dtype or device. One of shape [1]
// counts too, since Paddle's scalars have that shape.
bool stands_for_number(const at::Tensor& tensor, const Request& request) {
  const auto is_one = [](c10::SymIntArrayRef shape) { return shape.size() == 1 && shape[0] == 1; };
  return tensor.dim() == 0 || (is_one(tensor.sym_sizes()) && !is_one(request.shape));
}

// Cuts each axis that has the whole draw's size down to the region. The tensor's first `axes` axes
// match the draw's from `first` on.
at::Tensor cut_to_region(const char* name, const at::Tensor& given, int first, int axes,
                         bool broadcasts, const Request& request) {
  const c10::SymIntArrayRef shape = request.shape;
  const char* need =
      broadcasts ? " must broadcast to shape " : " must have the first sizes of shape ";
  at::Tensor tensor = given;
  for (int axis = 0; axis < axes; ++axis) {
    const Slice slice = request.slice_of(first + axis);
    const c10::SymInt size = given.sym_size(axis);
    if (size == slice.count || (broadcasts && size == 1)) continue;
    TORCH_CHECK_VALUE(size == shape[first + axis], name, need, shape,
                      request.region ? " or of its region" : "", ", got ", given.sym_sizes());
    tensor = slice.of(tensor, axis);
  }
  return tensor;
}

// Whether to read a tensor of one element as a number. Paddle's streams take only numbers. Where
// the host draws, a number is faster.
bool serves_as_number(const at::Tensor& tensor, const SourceOptions& source) {
  if (tensor.sym_numel().is_symbolic() || tensor.sym_numel() != 1) return false;
  if (may_have_derivative(tensor)) return false;
  return (is_served_by_host(tensor.device()) && is_plain(tensor)) ||
         source.choice().stream != Stream::kPortable;
}

void fit_parameter(Request& request, int index, const SourceOptions& source) {
  const auto& [name, fallback, kind, factor] = request.distribution->parameters[index];
  at::Tensor& tensor = request.tensors[index];
  TORCH_CHECK_VALUE(name, request.distribution->name, " has no parameter number ", index + 1);
  kind == Parameter::kInteger ? check_integers(name, tensor) : check_strided(name, tensor);
  TORCH_CHECK_TYPE(core_dtype(tensor.scalar_type()), name, " must be real, got a tensor of ",
                   name_of(tensor.scalar_type()));
  if (kind == Parameter::kRows) {
    check_floating(name, tensor);
    const c10::SymIntArrayRef shape = tensor.sym_sizes();
    TORCH_CHECK_VALUE(!shape.empty() && holds(shape.back().sym_gt(0)), name,
                      " must have something to choose from, got shape ", shape);
    TORCH_CHECK_VALUE(shape.slice(0, shape.size() - 1).equals(request.output_shape()),
                      "bad input shape ", shape);
    return;
  }
  if (kind == Parameter::kInput) {
    const Dtype needed = request.distribution->input_dtype.value_or(*core_dtype(request.dtype));
    TORCH_CHECK_TYPE(core_dtype(tensor.scalar_type()) == needed, name, " must have dtype ",
                     name_of(needed), ", got ", name_of(tensor.scalar_type()));
    TORCH_CHECK_VALUE(tensor.sym_sizes().equals(request.output_shape()), "bad input shape ",
                      tensor.sym_sizes());
    return;
  }
  if (serves_as_number(tensor, source)) {
    if (kind == Parameter::kReal) request.scalars[index] = tensor.item<double>();
    if (kind == Parameter::kInteger)
      (index == 0 ? request.low : request.last) = tensor.item<int64_t>();
    return tensor.reset();
  }
  if (kind == Parameter::kInteger) tensor = tensor.to(at::kLong);
  if (tensor.dim() > std::ssize(request.shape)) {
    TORCH_CHECK_VALUE(tensor.sym_numel() == 1, name, " must broadcast to shape ",
                      c10::SymIntArrayRef(request.shape), ", got ", tensor.sym_sizes());
    tensor = tensor.reshape({});
  }
  tensor = cut_to_region(name, tensor, request.shape.size() - tensor.dim(), tensor.dim(),
                         /*broadcasts=*/true, request);
}

}  // namespace

void fit_operands(Request& request, SourceOptions& source) {
  for (int i = 0; i < kMaxParameters; ++i) {
    if (request.tensors[i].defined()) fit_parameter(request, i, source);
  }
  const at::Tensor keys = source.batch_of_keys();
  if (!keys.defined()) return;
  const int axes = keys.dim() - 1;
  TORCH_CHECK_VALUE(axes + request.distribution->has_rows <= std::ssize(request.shape),
                    "key has shape ", keys.sym_sizes(),
                    ", which is too many axes for a draw of shape ",
                    c10::SymIntArrayRef(request.shape));
  source.key = cut_to_region("a batch of keys", keys, 0, axes, /*broadcasts=*/false, request);
}

std::optional<at::ScalarType> dtype_of_parameters(const Request& request) {
  std::optional<at::ScalarType> dtype;
  for (const at::Tensor& tensor : request.tensors) {
    if (!tensor.defined() || !tensor.is_floating_point() || stands_for_number(tensor, request))
      continue;
    dtype = c10::promoteTypes(dtype.value_or(tensor.scalar_type()), tensor.scalar_type());
  }
  return dtype;
}

std::optional<c10::Device> device_of_parameters(const Request& request) {
  for (const at::Tensor& tensor : request.tensors) {
    if (tensor.defined() && !stands_for_number(tensor, request)) return tensor.device();
  }
  return std::nullopt;
}

void check_devices(const Request& request, c10::Device device) {
  for (int i = 0; i < kMaxParameters; ++i) {
    const Parameter& parameter = request.distribution->parameters[i];
    const at::Tensor& tensor = request.tensors[i];
    TORCH_CHECK_VALUE(!tensor.defined() || is_on(tensor, device) ||
                          (!parameter.is_tensor() && tensor.sym_numel() == 1),
                      parameter.name, " must be on ", device, ", got ", tensor.device());
  }
}

}  // namespace paddle_rng::ops
