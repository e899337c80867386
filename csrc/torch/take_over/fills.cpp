// The operators that overwrite a tensor. torch's factories, such as randn, end in these.
#include <ATen/ops/empty.h>

#include "core/portable/clamp.h"
#include "torch/dispatch/sample.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {
namespace {

using portable::distribution_named;

// torch refuses some arguments that we accept, so its kernel runs on a stand-in first. That is
// skipped if the operator's arguments are those of its last call.
void rehearse_numbers(const Routed& call) {
  const at::Tensor& x = call.tensor(0);
  const bool is_empty = x.sym_numel().maybe_as_int() == 0;
  c10::SmallVector<c10::IValue, 6> question = {int64_t(x.scalar_type()), is_empty};
  question.append(call.arguments.begin() + 1, call.arguments.end() - 1);
  thread_local std::unordered_map<c10::OperatorHandle, decltype(question)> answered;
  auto& last = answered[call.op];
  if (last == question) return;
  rehearse(call, [&](const at::Tensor& x) { return at::empty({!is_empty}, x.scalar_type()); });
  last = std::move(question);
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

Request request_like(const at::Tensor& x, const Distribution& distribution) {
  return {&distribution, c10::SymDimVector(x.sym_sizes()), x.scalar_type(), x.device()};
}

// Fills the call's tensor. `parameters`, if given, replace those of the call.
void fill(Routed& call, const Distribution& distribution,
          std::initializer_list<double> parameters = {}) {
  Request request = request_like(call.tensor(0), distribution);
  for (int i = 0; i < distribution.parameter_count(); ++i) request.scalars[i] = call.number(i + 1);
  std::ranges::copy(parameters, request.scalars.begin());
  sample(request, call.source, call.tensor(0));
}

Serve filling_with(const char* name) {
  return [&distribution = distribution_named(name)](Routed& call) {
    if (begin_fill(call)) fill(call, distribution);
  };
}

Dtype real_dtype(const at::Tensor& x) {
  const at::ScalarType real = c10::toRealValueType(x.scalar_type());
  check_dtype("dtype", real, kFloating);
  return *core_dtype(real);
}

// torch takes some parameters that our samplers refuse, such as an infinite mean. For those, this
// route and the next two draw standard noise and transform it.
void normal_(Routed& call) {
  static const Distribution& kGaussian = distribution_named("gaussian");
  if (!begin_fill(call)) return;
  const at::Tensor& x = call.tensor(0);
  const double mean = call.number(1), std = call.number(2);
  if (math::is_finite_in(mean, real_dtype(x)) && math::is_finite_in(std, real_dtype(x))) {
    return fill(call, kGaussian);
  }
  fill(call, kGaussian, {0, 1});
  x.mul_(std).add_(mean);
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
  fill(call, kExponential, {1});
  call.tensor(0).div_(rate);
}

void bernoulli_(Routed& call) {
  static const Distribution& kBernoulliFill = distribution_named("bernoulli_");
  if (!begin_fill(call)) return;
  const at::Tensor& x = call.tensor(0);
  if (x.is_floating_point() || call.is_portable()) return fill(call, kBernoulliFill);
  // Paddle's bernoulli_ has only floating types, so other types get a copy of float32 values.
  Request request = request_like(x, kBernoulliFill);
  request.dtype = at::kFloat;
  request.scalars = {call.number(1)};
  x.copy_(sample(request, call.source));
}

// Integers from `low` to `last`. By default, `last` is where the dtype stops holding every integer.
void fill_integers(Routed& call, int64_t low, std::optional<int64_t> last) {
  static const Distribution& kRandint = distribution_named("randint");
  if (!begin_fill(call)) return;
  const at::Tensor& x = call.tensor(0);
  check_dtype("dtype", x.scalar_type(), DtypeSet::all());
  const Dtype dtype = *core_dtype(x.scalar_type());
  const DtypeTraits traits = traits_of(dtype);
  const int64_t greatest = last.value_or(low == INT64_MIN ? INT64_MAX : traits.greatest);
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

std::optional<int64_t> last_before(const c10::IValue& end) {
  if (end.isNone()) return std::nullopt;
  return std::max(end.toInt(), INT64_MIN + 1) - 1;
}

// torch makes its own seeds with this, as in each pass of a DataLoader. Paddle makes no such draw,
// so under Paddle's streams it uses torch's generator and leaves the global source alone.
void random_without_bounds(Routed& call) {
  if (!call.is_portable()) call.source.generator = at::globalContext().defaultGenerator(at::kCPU);
  fill_integers(call, 0, std::nullopt);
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
}

}  // namespace

std::vector<Route> fills() {
  return {
      {"normal_", {""}, normal_},
      {"uniform_", {""}, uniform_},
      {"exponential_", {""}, exponential_},
      {"bernoulli_", {"float"}, bernoulli_},
      {"cauchy_", {""}, filling_with("cauchy")},
      {"log_normal_", {""}, filling_with("log_normal")},
      {"geometric_", {""}, filling_with("geometric")},
      {"random_", {""}, random_without_bounds},
      {"random_",
       {"to"},
       [](Routed& call) { fill_integers(call, 0, last_before(call.arguments[1])); }},
      {"random_",
       {"from"},
       [](Routed& call) {
         fill_integers(call, call.arguments[1].toInt(), last_before(call.arguments[2]));
       }},
      {"randperm", {"generator_out"}, randperm},
  };
}

}  // namespace paddle_rng::ops::routes
