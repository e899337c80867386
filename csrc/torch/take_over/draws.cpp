// The routes of the leaves whose parameters are tensors. route.h says what a leaf is.
#include <ATen/ExpandUtils.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>

#include "core/portable/clamp.h"
#include "torch/dispatch/sample.h"
#include "torch/operators/dropout.h"
#include "torch/private_api/internals.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {
namespace {

// Calls one of our public operators, with its other arguments at their defaults.
at::Tensor draw_with(const Routed& call, const char* name, torch::jit::Stack stack) {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
  const auto& arguments = op.schema().arguments();
  for (size_t i = stack.size(); i < arguments.size(); ++i) {
    const bool is_generator = arguments[i].name() == "generator";
    stack.push_back(is_generator ? call.source.generator : *arguments[i].default_value());
  }
  op.callBoxed(stack);
  return stack[0].toTensor().contiguous();
}

void bernoulli_of_tensor(Routed& call) {
  const at::Tensor &x = call.tensor(0), &p = call.tensor(1);
  TORCH_CHECK_VALUE(at::is_expandable_to(p.sym_sizes(), x.sym_sizes()),
                    "p does not fit the tensor");
  const at::Tensor near = p.to(x.device()).expand_symint(x.sym_sizes());
  call.results = {x.copy_(draw_with(call, "paddle_rng::bernoulli", {near}))};
}

// `mean` and `std` are numbers or tensors, and one at least is a tensor.
void normal(Routed& call) {
  static const Distribution& kGaussian = portable::distribution_named("gaussian");
  const c10::IValue &mean = call.arguments[0], &std = call.arguments[1];
  const at::Tensor& first = (mean.isTensor() ? mean : std).toTensor();
  const at::Tensor& second = (std.isTensor() ? std : mean).toTensor();
  Request request = {
      &kGaussian,          broadcast_shape("mean", first.sym_sizes(), "std", second.sym_sizes()),
      first.scalar_type(), first.device(),
      std::nullopt,        {0, 1}};
  if (call.is_portable() && !first.is_complex()) {
    Request fused = request;
    for (int i = 0; i < 2; ++i) {
      if (call.arguments[i].isTensor()) fused.tensors[i] = call.tensor(i);
      if (call.arguments[i].isDouble()) fused.scalars[i] = call.number(i);
    }
    try {
      call.results = {sample(fused, call.source)};
      return;
    } catch (const c10::ValueError&) {
      // Our sampler refuses parameters that are not finite, which torch takes. No source has moved,
      // so the general way below can draw.
    }
  }
  // Standard noise, scaled and shifted as Paddle does it. A tensor `std` is checked only on the
  // CPU, where that makes nothing wait.
  const bool can_look = second.is_cpu() && !is_traced(second) && !second.is_complex();
  TORCH_CHECK_VALUE(std.isDouble() ? std.toDouble() >= 0
                    : can_look     ? second.ge(0).all().item<bool>()
                                   : !second.is_complex(),
                    "std must be real, and not negative");
  const at::Tensor noise = sample(request, call.source);
  std.isTensor() ? noise.mul_(second) : noise.mul_(std.toDouble());
  call.results = {mean.isTensor() ? noise.add_(first) : noise.add_(mean.toDouble())};
}

// torch takes a concentration of zero, which we refuse. It becomes the least positive number.
Serve of_concentration(const char* name) {
  return [name](Routed& call) {
    const at::Tensor& given = call.tensor(0);
    check_floating("concentration", given);
    const double least = math::successor(0, *core_dtype(given.scalar_type()));
    call.results = {draw_with(call, name, {given.masked_fill(given == 0, least)})};
  };
}

Serve of_input(const char* name) {
  return [name](Routed& call) { call.results = {draw_with(call, name, {call.tensor(0)})}; };
}

void multinomial(Routed& call) {
  at::Tensor weights = call.tensor(0);
  const c10::SymInt count = call.arguments[1].toSymInt();
  const bool replaces = call.arguments[2].toBool();
  check_floating("weights", weights);
  TORCH_CHECK_VALUE(weights.dim() <= 2, "weights must have 1 or 2 axes, got ", weights.sym_sizes());
  TORCH_CHECK_VALUE(holds(count.sym_gt(0)), "num_samples must be positive, got ", count);
  if (!replaces && count > 1 && call.is_portable() && weights.sym_numel() > 0) {
    // torch goes on to classes of weight zero when the others run out, and beam search counts on
    // it.
    constexpr double kNextToNothing = 0x1p-900;
    weights = weights.to(at::kDouble);
    weights = at::where(weights == 0, weights.amax(-1, /*keepdim=*/true) * kNextToNothing, weights);
  }
  call.results = {draw_with(call, "paddle_rng::multinomial", {weights, count, replaces})};
}

void binomial(Routed& call) {
  TORCH_CHECK_TYPE(call.tensor(0).scalar_type() == call.tensor(1).scalar_type(),
                   "count and prob must have one dtype");
  check_floating("count", call.tensor(0));
  call.results = {draw_with(call, "paddle_rng::binomial", {call.tensor(0), call.tensor(1)})};
}

void native_dropout(Routed& call) {
  const at::Tensor& x = call.tensor(0);
  const double p = call.number(1);
  if (!call.arguments[2].toOptional<bool>().value_or(true) || p == 0) {
    call.results = {x.clone(), at::ones_like(x, at::kBool)};
  } else if (p == 1) {
    call.results = {at::zeros_like(x), at::zeros_like(x, at::kBool)};
  } else {
    const auto [result, mask] = dropout_with_mask(x, p, call.source);
    call.results = {result, mask};
  }
}

// paddle_cpu draws a slope for each negative element only, in float32.
at::Tensor rrelu_slopes(Routed& call) {
  static const Distribution& kSlope = portable::distribution_named("uniform");
  const at::Tensor& x = call.tensor(0);
  const double lower = call.arguments[2].toScalar().toDouble();
  const double upper = call.arguments[3].toScalar().toDouble();
  Request request = {&kSlope,         c10::SymDimVector(x.sym_sizes()),
                     x.scalar_type(), x.device(),
                     std::nullopt,    {lower, upper}};
  const Stream stream = call.source.choice().on(x.device(), request);
  if (stream == Stream::kPaddleCpu) {
    const at::Tensor is_negative = x < 0;
    request.shape = {is_negative.sum().item().toSymInt()};
    request.dtype = at::kFloat;
    const at::Tensor slopes = sample(request, call.source).to(x.scalar_type());
    return at::ones_like(x).masked_scatter(is_negative, slopes);
  }
  const bool is_one_value =
      !portable::Clamp<double>::half_open(*core_dtype(x.scalar_type()), lower, upper).has_values();
  if (is_one_value) request.scalars = {0, 1};
  const at::Tensor slopes = sample(request, call.source);
  if (is_one_value) slopes.fill_(lower);
  return slopes.masked_fill(stream == Stream::kPortable ? x > 0 : x >= 0, 1);
}

template <bool kInPlace>
void rrelu(Routed& call) {
  const at::Tensor &x = call.tensor(0), &noise = call.tensor(1);
  if (!call.arguments[4].toBool()) return;
  check_floating("x", x);
  TORCH_CHECK_VALUE(noise.sym_sizes() == x.sym_sizes(), "noise must have the shape of the input");
  noise.copy_(rrelu_slopes(call));
  call.results = {kInPlace ? x.mul_(noise) : x.mul(noise).contiguous()};
}

}  // namespace

std::vector<Route> draws() {
  return {
      {"bernoulli_", {"Tensor"}, bernoulli_of_tensor},
      {"bernoulli", {"out"}, of_input("paddle_rng::bernoulli")},
      {"normal",
       {"Tensor_float", "float_Tensor", "Tensor_Tensor", "Tensor_float_out", "float_Tensor_out",
        "Tensor_Tensor_out"},
       normal},
      {"poisson", {""}, of_input("paddle_rng::poisson")},
      {"_standard_gamma", {""}, of_concentration("paddle_rng::gamma")},
      {"_sample_dirichlet", {""}, of_concentration("paddle_rng::dirichlet")},
      {"binomial", {""}, binomial},
      {"multinomial", {"", "out"}, multinomial},
      {"native_dropout", {""}, native_dropout},
      {"rrelu_with_noise", {"", "out"}, rrelu<false>},
      {"rrelu_with_noise_", {""}, rrelu<true>},
  };
}

}  // namespace paddle_rng::ops::routes
