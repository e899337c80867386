// The operators that overwrite a tensor. torch's factories, such as randn, end in these.
#include <ATen/OpMathType.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/view_as_real.h>

#include "core/portable/clamp.h"
#include "torch/dispatch/sample.h"
#include "torch/sources/torch_generator.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {
namespace {

using portable::distribution_named;

// torch refuses some arguments that we accept, and warns of others, so its kernel runs on a
// stand-in first. That is skipped for the last arguments that it took in silence.
void rehearse_numbers(const Routed& call) {
  const at::Tensor& x = call.tensor(0);
  const bool is_empty = x.sym_numel().maybe_as_int() == 0;
  c10::SmallVector<c10::IValue, 6> question = {int64_t(x.scalar_type()), is_empty};
  question.append(call.arguments.begin() + 1, call.arguments.end() - 1);
  thread_local std::unordered_map<c10::OperatorHandle, decltype(question)> answered;
  auto& last = answered[call.op];
  if (last == question) return;
  WarningWatch watch;
  rehearse(call, [&](const at::Tensor& x) { return at::empty({!is_empty}, x.scalar_type()); });
  if (!watch.has_warned) last = std::move(question);
}

// Checks the arguments, and returns whether to draw. An empty tensor of a dtype that is not
// floating needs no draw, and torch accepts it.
bool begin_fill(Routed& call) {
  rehearse_numbers(call);
  const at::Tensor& x = call.tensor(0);
  call.results = {x};
  return x.sym_numel().maybe_as_int() != 0 ||
         (x.is_floating_point() && core_dtype(x.scalar_type()));
}

// Fills the call's tensor. `parameters`, if given, replace those of the call.
void fill(Routed& call, const Distribution& distribution,
          std::initializer_list<double> parameters = {}) {
  Request request = request_like(call.tensor(0), distribution);
  for (int i = 0; i < distribution.parameter_count(); ++i) request.scalars[i] = call.number(i + 1);
  std::ranges::copy(parameters, request.scalars.begin());
  sample(request, call.source, call.tensor(0));
}

void geometric_(Routed& call) {
  static const Distribution& kGeometric = distribution_named("geometric");
  if (begin_fill(call)) fill(call, kGeometric);
}

Dtype real_dtype(const at::Tensor& x) {
  const at::ScalarType real = c10::toRealValueType(x.scalar_type());
  check_dtype("dtype", real, kFloating);
  return *core_dtype(real);
}

// torch takes parameters that overflow the dtype, which our samplers refuse. For those, a route
// transforms this standard noise. For a half type it is float32, as in torch.
at::Tensor standard_noise(Routed& call, const Distribution& distribution) {
  Request request = request_like(call.tensor(0), distribution);
  request.dtype = at::toOpMathType(request.dtype);
  for (int i = 0; i < distribution.parameter_count(); ++i) {
    request.scalars[i] = *distribution.parameters[i].fallback;
  }
  return sample(request, call.source);
}

// For a distribution whose values, or their logarithms, have a location and a scale.
Serve shifting_and_scaling(const char* name, bool torchs_cpu_uses_double) {
  return [=, &distribution = distribution_named(name)](Routed& call) {
    if (!begin_fill(call)) return;
    const at::Tensor& x = call.tensor(0);
    const double location = call.number(1), scale = call.number(2);
    if (math::is_finite_in(location, real_dtype(x)) && math::is_finite_in(scale, real_dtype(x))) {
      return fill(call, distribution);
    }
    const bool is_log = distribution.derivative == portable::Derivative::kLogLocationScale;
    at::Tensor noise = standard_noise(call, distribution);
    if (is_served_by_host(x.device()) && torchs_cpu_uses_double)
      noise = noise.cpu().to(at::kDouble);
    if (is_log) noise.log_();
    (x.is_complex() ? at::view_as_real(noise) : noise).mul_(scale).add_(location);
    x.copy_(is_log ? noise.exp_() : noise);
  };
}

void uniform_(Routed& call) {
  static const Distribution& kUniformReal = distribution_named("uniform");
  if (!begin_fill(call)) return;
  const at::Tensor& x = call.tensor(0);
  const double from = call.number(1), to = call.number(2);
  if (portable::Clamp<double>::half_open(real_dtype(x), from, to).has_values() ||
      !call.is_portable()) {
    return fill(call, kUniformReal);
  }
  fill(call, kUniformReal, {0, 1});
  x.is_complex() ? x.fill_(c10::complex(from, from)) : x.fill_(from);
}

void exponential_(Routed& call) {
  static const Distribution& kExponential = distribution_named("exponential");
  if (!begin_fill(call)) return;
  const double rate = call.number(1);
  if (rate < INFINITY && math::is_finite_in(1 / rate, real_dtype(call.tensor(0)))) {
    return fill(call, kExponential);
  }
  call.tensor(0).copy_(standard_noise(call, kExponential).div_(rate));
}

void bernoulli_(Routed& call) {
  static const Distribution& kBernoulliFill = distribution_named("bernoulli_");
  if (!begin_fill(call)) return;
  const at::Tensor& x = call.tensor(0);
  if (x.is_floating_point() || call.is_portable()) return fill(call, kBernoulliFill);
  // Paddle's bernoulli_ has only floating types, so other types get a copy of float32 values.
  Request request = request_like(x, kBernoulliFill, {call.number(1)});
  request.dtype = at::kFloat;
  x.copy_(sample(request, call.source));
}

// Its arguments are the tensor, any of `from` and `to`, and the generator. Without `to`, the range
// ends where the dtype stops holding every integer.
void random_(Routed& call) {
  static const Distribution& kRandint = distribution_named("randint");
  const size_t bounds = call.arguments.size() - 2;
  // With no bounds torch makes its own seeds, as in each pass of a DataLoader. Paddle makes no such
  // draw, so under Paddle's streams it uses torch's generator and leaves the global source alone.
  if (bounds == 0 && !call.is_portable()) call.source.generator = default_generator(at::kCPU);
  const int64_t low = bounds == 2 ? call.arguments[1].toInt() : 0;
  const auto end = bounds > 0 ? call.arguments[bounds].toOptional<int64_t>() : std::nullopt;
  if (!begin_fill(call)) return;
  const at::Tensor& x = call.tensor(0);
  check_dtype("dtype", x.scalar_type(), DtypeSet::all());
  const Dtype dtype = *core_dtype(x.scalar_type());
  const DtypeTraits traits = traits_of(dtype);
  const int64_t limit = low == INT64_MIN ? INT64_MAX : traits.greatest;
  const int64_t greatest = end ? std::max(*end, INT64_MIN + 1) - 1 : limit;
  Request request = request_like(x, kRandint);
  request.low = low;
  request.last = greatest;
  if (low >= traits.least && greatest <= traits.greatest) {
    sample(request, call.source, x);
    return;
  }
  // Beyond the integers that a floating type holds, torch rounds, but not out of the range.
  request.dtype = at::kLong;
  x.copy_(sample(request, call.source));
  if (x.is_floating_point()) {
    x.clamp_(math::rounded_up(double(low), dtype), math::rounded_down(double(greatest), dtype));
  }
}

// Its arguments are n, the generator and `out`.
void randperm(Routed& call) {
  const c10::SymInt n = call.arguments[0].toSymInt();
  const at::Tensor& out = call.tensor(2);
  TORCH_CHECK_VALUE(holds(n.sym_ge(0)), "n must not be negative, got ", n);
  check_dtype("dtype", out.scalar_type(), kRandperm.dtypes);
  Request request = {&kRandperm, {n}, out.scalar_type(), out.device()};
  request.last = n - 1;
  const int64_t greatest = traits_of(*core_dtype(request.dtype)).greatest;
  const bool is_exact = request.dtype == at::kLong || request.last <= greatest;
  if (!is_exact) {
    rehearse(call, [](const at::Tensor& out) { return at::empty({0}, out.scalar_type()); });
    request.dtype = at::kLong;
  }
  const bool fits = is_exact && (out.sym_numel() == 0 || out.sym_sizes().equals({n}));
  call.results = {sample(request, call.source, fits ? std::optional(out) : std::nullopt)};
  if (!fits) out.resize__symint({n});  // As torch does, with no warning.
}

}  // namespace

std::vector<Route> fills() {
  return {
      {"normal_", {""}, shifting_and_scaling("gaussian", /*torchs_cpu_uses_double=*/false)},
      {"uniform_", {""}, uniform_},
      {"exponential_", {""}, exponential_},
      {"bernoulli_", {"float"}, bernoulli_},
      {"cauchy_", {""}, shifting_and_scaling("cauchy", /*torchs_cpu_uses_double=*/true)},
      {"log_normal_", {""}, shifting_and_scaling("log_normal", /*torchs_cpu_uses_double=*/true)},
      {"geometric_", {""}, geometric_},
      {"random_", {"", "to", "from"}, random_},
      {"randperm", {"generator_out"}, randperm},
  };
}

}  // namespace paddle_rng::ops::routes
