#include <ATen/ops/empty.h>

#include "torch/checks.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

using MaybeTensor = const std::optional<at::Tensor>&;

// `lowering` is not read. It puts the version of the Inductor lowering into the compile caches'
// keys.
at::Tensor sample_kernel(const at::Tensor& like, std::string_view distribution,
                         c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                         c10::ArrayRef<double> scalars, c10::SymInt low, c10::SymInt last,
                         const at::Tensor& key, MaybeTensor first, MaybeTensor second,
                         MaybeTensor third, MaybeTensor fourth, MaybeTensor fifth,
                         int64_t /*lowering*/) {
  Request request = stored_request(like, distribution, shape, region, scalars, low, last);
  const at::Tensor none;
  request.tensors = {first.value_or(none), second.value_or(none), third.value_or(none),
                     fourth.value_or(none), fifth.value_or(none)};
  SourceOptions source = {.key = key};
  return draw_stored(request, source);
}

const auto& sample_operator() {
  static const auto op = find_operator("_sample", sample_kernel);
  return op;
}

// _sample has no derivative: the parameters that have a formula arrive detached. Any other that
// requires grad is refused here, since torch.func's wrappers hide that until now.
void refuse_derivatives(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack) {
  const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
  for (const c10::IValue& argument : arguments.slice(arguments.size() - 1 - kMaxParameters)) {
    TORCH_CHECK_VALUE(!argument.isTensor() || !has_derivative(argument.toTensor()),
                      arguments[1].toStringView(), kHasNoGradient);
  }
  const BelowAutograd below;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

at::Tensor draw_from_key(const Request& request, c10::Device device, const at::Tensor& key) {
  const auto given = [&](int i) {
    return request.tensors[i].defined() ? std::optional(request.tensors[i]) : std::nullopt;
  };
  return call_with_request(sample_operator(), empty_on(device, request.dtype), request,
                           kMaxParameters, key, given(0), given(1), given(2), given(3), given(4),
                           0);
}

}  // namespace

bool is_plain(const Request& request, const SourceOptions& source) {
  const auto traced = [](const at::Tensor& t) { return t.defined() && is_traced(t); };
  const auto has_traced = [&](MaybeTensor t) { return t && traced(*t); };
  return !is_traced() && std::ranges::none_of(request.tensors, traced) && !traced(request.like) &&
         !has_traced(source.key) && !has_traced(source.state) && !has_traced(source.seed_tensor);
}

at::Tensor empty_on(c10::Device device, at::ScalarType dtype) {
  return at::empty({0}, at::TensorOptions(device).dtype(dtype));
}

at::Tensor draw_traced(const Request& request, c10::Device device, const SourceOptions& source) {
  if (request.distribution == &kNextKey) return draw_in_any_stream(request, device, source);
  if (source.key) return draw_from_key(request, device, *source.key);
  if (request.why_portable().empty()) return draw_in_any_stream(request, device, source);
  return draw_from_key(request, device, take_key(request, device, source));
}

Request stored_request(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> scalars, c10::SymInt low, c10::SymInt last) {
  check_strided("like", like);
  Request request = {.distribution = &portable::distribution_named(distribution),
                     .shape = c10::SymDimVector(shape),
                     .dtype = like.scalar_type(),
                     .device = like.device(),
                     .low = std::move(low),
                     .last = std::move(last)};
  if (region) request.region.emplace(*region);
  TORCH_CHECK_VALUE(scalars.size() <= request.scalars.size(), "bad parameters ", scalars);
  std::ranges::copy(scalars, request.scalars.begin());
  return request;
}

at::Tensor draw_stored(Request& request, SourceOptions& source) {
  const Distribution& distribution = *request.distribution;
  TORCH_CHECK_VALUE(&distribution != &kDropout,
                    "a traced dropout draws 'dropout_mask', not 'dropout'");
  check_dtype("dtype", request.dtype, distribution.dtypes);
  for (int i = 0; i < kMaxParameters; ++i) {
    TORCH_CHECK_VALUE(request.tensors[i].defined() || !distribution.parameters[i].is_tensor(),
                      distribution.name, " needs its input");
  }
  source.trusts_state = true;
  source.check();
  const c10::SymDimVector shape = request.output_shape();
  fit_operands(request, source);
  request.check();
  const auto options = at::TensorOptions(*request.device).dtype(request.dtype);
  const at::Tensor output = at::empty_symint(shape, options);
  if (output.is_meta()) return output;
  check_devices(request, output.device());
  draw_into(output, request, source);
  return output;
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string schema = c10::str("_sample", kRequestSchema,
                                      ", Tensor key, Tensor? first, Tensor? second, Tensor? third, "
                                      "Tensor? fourth, Tensor? fifth, int lowering=0) -> Tensor");
  define_differentiable(library, schema, sample_kernel,
                        torch::CppFunction::makeFromBoxedFunction<refuse_derivatives>());
}

}  // namespace paddle_rng::ops
