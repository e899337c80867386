// The routes of the leaves whose parameters are tensors. route.h says what a leaf is.
#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros_like.h>

#include "core/portable/clamp.h"
#include "torch/dispatch/sample.h"
#include "torch/operators/dropout.h"
#include "torch/operators/multinomial.h"
#include "torch/private_api/internals.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {
namespace {

const Distribution& kBernoulli = portable::distribution_named("bernoulli");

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

// The inputs have one shape, and the result is contiguous.
at::Tensor draw_from_inputs(Routed& call, const Distribution& distribution, const at::Tensor& first,
                            const at::Tensor& second = {}) {
  check_floating(distribution.parameters[0].name, first);
  Request request = request_like(first, distribution);
  request.tensors = {first, second};
  return sample(request, call.source);
}

// A *variant* of a distribution treats bad elements as torch does. Only the portable stream has
// them.
Serve of_input(const std::string& name) {
  return [&original = portable::distribution_named(name),
          &variant = portable::distribution_named("torch_" + name)](Routed& call) {
    call.results = {
        draw_from_inputs(call, call.is_portable() ? variant : original, call.tensor(0))};
  };
}

// A traced draw does without the variant, which Inductor cannot fuse. So nothing checks the
// probabilities, as in a compiled draw of torch's own.
at::Tensor trials_at(Routed& call, const at::Tensor& p) {
  static const Distribution& kVariant = portable::distribution_named("torch_bernoulli");
  return draw_from_inputs(call, is_traced(p) ? kBernoulli : kVariant, p);
}

// With no elements, torch takes probabilities of any dtype.
bool needs_no_trials(const at::Tensor& x, const at::Tensor& p) {
  return !p.is_floating_point() && x.sym_numel() == 0;
}

void bernoulli_of_tensor(Routed& call) {
  const at::Tensor &x = call.tensor(0), &p = call.tensor(1);
  call.results = {x};
  if (needs_no_trials(x, p)) return;
  TORCH_CHECK_VALUE(at::is_expandable_to(p.sym_sizes(), x.sym_sizes()),
                    "p does not fit the tensor");
  Request trials = {.distribution = &kBernoulli, .device = x.device(), .tensors = {p}, .like = x};
  move_to_host(trials, call.source);
  x.copy_(trials_at(call, trials.tensors[0].to(*trials.device).expand_symint(x.sym_sizes())));
}

// For the operators that, unlike most of torch's, resize `out` with no warning.
void give_quietly(Routed& call, const at::Tensor& result) {
  if (const at::Tensor* out = call.out(); out && !out->sym_sizes().equals(result.sym_sizes())) {
    out->resize__symint(result.sym_sizes());
  }
  call.results = {result};
}

void bernoulli_out(Routed& call) {
  const at::Tensor& p = call.tensor(0);
  give_quietly(call, needs_no_trials(p, p) ? p : trials_at(call, p));
}

// torch draws the noise straight into `out`. So `out` can make the draw complex or wider, gives
// integer parameters a dtype and, if `std` is a number, broadcasts with `mean`.
void fit_normal_to(const at::Tensor& out, bool is_std_a_number, Request& request) {
  TORCH_CHECK_TYPE((out.is_floating_point() || out.is_complex()) &&
                       c10::canCast(request.dtype, out.scalar_type()),
                   "out of ", name_of(out.scalar_type()), " cannot hold the result");
  const bool is_of_its_kind =
      out.is_complex() ? c10::isComplexType(request.dtype) : c10::isFloatingType(request.dtype);
  if (!is_of_its_kind || out.itemsize() > c10::elementSize(request.dtype)) {
    request.dtype = out.scalar_type();
  }
  if (is_std_a_number)
    request.shape = broadcast_shape("mean", request.shape, "out", out.sym_sizes());
}

// `mean` and `std` are numbers or tensors, and one at least is a tensor.
void normal(Routed& call) {
  static const Distribution& kGaussian = portable::distribution_named("gaussian");
  static const Distribution& kVariant = portable::distribution_named("torch_gaussian");
  const c10::IValue &mean = call.arguments[0], &std = call.arguments[1];
  const at::Tensor& first = (mean.isTensor() ? mean : std).toTensor();
  const at::Tensor& second = (std.isTensor() ? std : mean).toTensor();
  Request request = request_like(first, kGaussian, {0, 1});
  request.shape = broadcast_shape("mean", first.sym_sizes(), "std", second.sym_sizes());
  if (const at::Tensor* out = call.out()) fit_normal_to(*out, std.isDouble(), request);
  if (call.is_portable() && !c10::isComplexType(request.dtype)) {
    request.distribution = &kVariant;
    for (int i = 0; i < 2; ++i) {
      if (call.arguments[i].isTensor()) request.tensors[i] = call.tensor(i);
      if (call.arguments[i].isDouble()) request.scalars[i] = call.number(i);
    }
    check_dtype("dtype", request.dtype, kFloating);
    if (mean.isDouble() && !math::is_finite_in(call.number(0), *core_dtype(request.dtype))) {
      // As torch does, which rounds it or refuses it by the dtype and the device.
      request.tensors[0] = at::full({}, call.number(0), first.options().dtype(request.dtype));
    }
    call.results = {sample(request, call.source)};
    return;
  }
  // Standard noise, scaled and shifted as Paddle does it.
  constexpr const char* kNeed = "std must be real, and not negative";
  TORCH_CHECK_VALUE(std.isDouble() ? std.toDouble() >= 0 : !second.is_complex(), kNeed);
  if (std.isTensor() && !is_traced(second)) {
    TORCH_CHECK_VALUE(second.is_cuda() || second.ge(0).all().item<bool>(), kNeed);
    if (second.is_cuda()) assert_on_device(second.ge(0), kNeed);
  }
  const at::Tensor noise = sample(request, call.source);
  std.isTensor() ? noise.mul_(second) : noise.mul_(std.toDouble());
  call.results = {mean.isTensor() ? noise.add_(first) : noise.add_(mean.toDouble())};
}

// torch takes any concentration. One that is not positive gets next to no share. On CUDA an
// infinite one or a NaN spoils its row, but torch's CPU kernel gives finite shares even then.
void dirichlet(Routed& call) {
  constexpr double kLeast = 0x1p-100;  // Any smaller concentration gives the same numbers.
  const at::Tensor& given = call.tensor(0);
  check_floating("concentration", given);
  const double least = math::rounded_up(kLeast, *core_dtype(given.scalar_type()));
  const at::Tensor mended =
      (is_served_by_host(given.device()) ? given.nan_to_num() : given).clamp_min(least);
  const at::Tensor rows = given.dim() == 0 ? mended.unsqueeze(0) : mended;
  const at::Tensor shares = draw_with(call, "paddle_rng::dirichlet", {rows});
  call.results = {given.dim() == 0 ? shares.squeeze(0).clone() : shares};
}

void multinomial(Routed& call) {
  const at::Tensor& weights = call.tensor(0);
  const c10::SymInt count = call.arguments[1].toSymInt();
  const bool replaces = call.arguments[2].toBool();
  check_floating("weights", weights);
  TORCH_CHECK_VALUE(weights.dim() == 1 || weights.dim() == 2, "weights must have 1 or 2 axes, got ",
                    weights.sym_sizes());
  TORCH_CHECK_TYPE(!call.out() || call.out()->scalar_type() == at::kLong, "out must be int64");
  const c10::SymInt classes = weights.sym_size(-1);
  check_has_classes(weights);
  TORCH_CHECK_VALUE(holds(count.sym_gt(0)) && (replaces || holds(count.sym_le(classes))),
                    "cannot draw ", count, " samples from ", classes, " classes");
  if (call.is_portable()) {
    return give_quietly(call, torch_multinomial(weights, count, replaces, call.source));
  }
  const at::Tensor drawn = draw_with(call, "paddle_rng::multinomial", {weights, count, replaces});
  if (drawn.is_cuda()) assert_on_device(drawn.ge(0), "a row of weights cannot give its samples");
  give_quietly(call, drawn);
}

void binomial(Routed& call) {
  static const Distribution& kBinomial = portable::distribution_named("torch_binomial");
  const at::Tensor &count = call.tensor(0), &prob = call.tensor(1);
  TORCH_CHECK_TYPE(count.scalar_type() == prob.scalar_type(), "count and prob must have one dtype");
  const auto shape = broadcast_shape("count", count.sym_sizes(), "prob", prob.sym_sizes());
  call.results = {
      draw_from_inputs(call, kBinomial, count.expand_symint(shape), prob.expand_symint(shape))};
}

// A rate outside [0, 1] is left to torch, which refuses it on the CPU but not on CUDA.
void native_dropout(Routed& call) {
  const at::Tensor& x = call.tensor(0);
  const double p = call.number(1);
  if (!x.is_floating_point() && x.sym_numel() == 0 && !is_traced(x)) return;
  if (!call.arguments[2].toOptional<bool>().value_or(true) || p == 0) {
    call.results = {x.clone(), at::ones_like(x, at::kBool)};
  } else if (p == 1) {
    call.results = {at::zeros_like(x), at::zeros_like(x, at::kBool)};
  } else if ((p > 0 && p < 1) || is_traced(x)) {
    const at::Tensor real =
        x.is_complex() ? at::ones_like(x, c10::toRealValueType(x.scalar_type())) : x;
    const auto [dropped, mask] = dropout_with_mask(real, p, call.source);
    call.results = {x.is_complex() ? x.mul(dropped) : dropped, mask};
  }
}

// The slopes may be drawn straight into `noise`. paddle_cpu draws them for negative elements only,
// in float32.
at::Tensor rrelu_slopes(Routed& call, const at::Tensor& noise, double lower, double upper) {
  static const Distribution& kFused = portable::distribution_named("torch_slopes");
  static const Distribution& kSlope = portable::distribution_named("uniform");
  const at::Tensor& x = call.tensor(0);
  Request request = request_like(x, kSlope, {lower, upper});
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
  if (stream == Stream::kPortable && !is_one_value && is_plain(x) && noise.dtype() == x.dtype()) {
    request.distribution = &kFused;
    request.scalars = {0, lower, upper};
    request.tensors[0] = x;
    return sample(request, call.source, noise);
  }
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
  const double lower = call.arguments[2].toScalar().toDouble();
  const double upper = call.arguments[3].toScalar().toDouble();
  const Dtype dtype = *core_dtype(x.scalar_type());
  const bool are_finite =
      math::is_finite_in(lower, dtype) && math::is_finite_in(upper, dtype) &&
      math::is_finite_in(upper - lower, *core_dtype(at::toOpMathType(x.scalar_type())));
  // Slopes that overflow are left to torch, which refuses them on the CPU but not on CUDA.
  if (!are_finite && !is_traced(x)) return;
  TORCH_CHECK_VALUE(noise.sym_sizes() == x.sym_sizes(), "noise must have the shape of the input");
  if (const at::Tensor slopes = rrelu_slopes(call, noise, lower, upper); !slopes.is_same(noise))
    noise.copy_(slopes);
  call.results = {kInPlace ? x.mul_(noise) : x.mul(noise).contiguous()};
}

// Leaves to torch a call that has tensors on a GPU and elsewhere, which torch refuses.
Serve on_one_device(Serve serve) {
  return [=](Routed& call) {
    std::optional<c10::Device> first;
    for (const c10::IValue& argument : call.arguments) {
      if (!argument.isTensor() || is_traced(argument.toTensor())) continue;
      const c10::Device device = argument.toTensor().device();
      if (!first) first = device;
      if (device != *first && (device.is_cuda() || first->is_cuda())) return;
    }
    serve(call);
  };
}

}  // namespace

std::vector<Route> draws() {
  return {
      {"bernoulli_", {"Tensor"}, bernoulli_of_tensor},
      {"bernoulli", {"out"}, bernoulli_out},
      {"normal",
       {"Tensor_float", "float_Tensor", "Tensor_Tensor", "Tensor_float_out", "float_Tensor_out",
        "Tensor_Tensor_out"},
       on_one_device(normal)},
      {"poisson", {""}, of_input("poisson")},
      {"_standard_gamma", {""}, of_input("gamma")},
      {"_sample_dirichlet", {""}, dirichlet},
      {"binomial", {""}, on_one_device(binomial)},
      {"multinomial", {"", "out"}, on_one_device(multinomial)},
      {"native_dropout", {""}, native_dropout},
      {"rrelu_with_noise", {"", "out"}, on_one_device(rrelu<false>)},
      {"rrelu_with_noise_", {""}, on_one_device(rrelu<true>)},
  };
}

}  // namespace paddle_rng::ops::routes
