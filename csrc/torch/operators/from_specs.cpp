// The operators that only describe their output and call sample(). A Spec names most of them.
#include <ATen/TensorOperators.h>

#include <iomanip>

#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"
#include "torch/private_api/internals.h"

namespace paddle_rng::ops {
namespace {

at::Tensor sample_of_shape(Call& call) {
  call.choose_dtype(
      dtype_of_parameters(call.request).value_or(c10::get_default_dtype_as_scalartype()));
  return sample(call.request, call.source, call.out);
}

// An integer that float64 would round is refused, or becomes NaN where looking would mean waiting.
at::Tensor exact_counts(const at::Tensor& counts) {
  if (counts.scalar_type() != at::kLong && counts.scalar_type() != at::kUInt64) return counts;
  const at::Tensor real = counts.to(at::kDouble);
  const at::Tensor is_too_large = real.gt(0x1p53) | counts.to(at::kLong).gt(int64_t{1} << 53);
  if (!is_served_by_host(counts.device()) || !is_plain(counts)) {
    return real.masked_fill(is_too_large, NAN);
  }
  TORCH_CHECK_VALUE(!is_too_large.any().item<bool>(),
                    "count must hold no integer above 2^53, since the result is float64, got ",
                    real.max().item<double>(), ". If rounding will do, pass count.double()");
  return real;
}

// Gives the two inputs one shape, and a dtype that holds both. An integer input counts as float64.
void match_inputs(Request& request) {
  const Parameter* parameters = request.distribution->parameters;
  at::Tensor &first = request.tensors[0], &second = request.tensors[1];
  const auto floating = [](const char* name, const at::Tensor& tensor) {
    if (c10::isIntegralType(tensor.scalar_type(), /*includeBool=*/false)) return at::kDouble;
    check_floating(name, tensor);
    return tensor.scalar_type();
  };
  const at::ScalarType dtype =
      c10::promoteTypes(floating(parameters[0].name, first), floating(parameters[1].name, second));
  const c10::SymDimVector shape = broadcast_shape(parameters[0].name, first.sym_sizes(),
                                                  parameters[1].name, second.sym_sizes());
  static const Distribution& kBinomial = portable::distribution_named("binomial");
  if (request.distribution == &kBinomial) first = exact_counts(first);
  first = first.to(dtype).expand_symint(shape);
  second = second.to(dtype).expand_symint(shape);
}

at::Tensor sample_of_inputs(Call& call) {
  if (call.request.tensors[1].defined()) match_inputs(call.request);
  call.be_like(call.request.distribution->parameters[0].name, call.request.tensors[0]);
  return sample(call.request, call.source, call.out);
}

at::Tensor sample_like(Call& call) {
  call.be_like("x", call.x);
  return sample(call.request, call.source, call.out);
}

at::Tensor sample_in_place(Call& call) {
  call.be_like("x", call.x);
  return sample(call.request, call.source, call.x);
}

at::Tensor sample_of_logits(Call& call) {
  call.take_rows_of("logits", call.request.tensors[0]);
  call.request.shape.pop_back();
  call.request.dtype = at::kLong;
  return sample(call.request, call.source, call.out);
}

// The distribution's parameters as a schema declares them, with a comma after each.
std::string declared_parameters(const Distribution& distribution) {
  std::ostringstream text;
  for (int i = 0; i < distribution.parameter_count(); ++i) {
    const auto& [name, fallback, kind, factor] = distribution.parameters[i];
    text << (kind == Parameter::kInput ? "Tensor " : "float ") << name;
    if (fallback) text << "=" << std::showpoint << *fallback;
    text << ", ";
  }
  return text.str();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  for (const Distribution* distribution : portable::kDistributions) {
    const auto define = [&](const char* name, const std::string& arguments, auto sampler) {
      if (name) define_sampler(library, name, *distribution, arguments, sampler);
    };
    const std::string parameters = declared_parameters(*distribution);
    const std::string seeded = parameters + "SymInt seed=0, ";
    if (distribution->reads_input()) {
      define(distribution->function, parameters + "Tensor? out=None, " + kFullShape,
             sample_of_inputs);
    } else {
      define(distribution->function, "SymInt[] shape, " + seeded + kFactoryOutput, sample_of_shape);
    }
    define(distribution->like, "Tensor x, " + seeded + kFactoryOutput + ", " + kFullShape,
           sample_like);
    define(distribution->fill, "Tensor x, " + seeded + kFullShape, sample_in_place);
  }
  define_sampler(library, "stochastic_round", portable::distribution_named("stochastic_round"),
                 "Tensor x, ScalarType dtype, Tensor? out=None, " + kFullShape, sample_of_inputs);
  define_sampler(library, "categorical", portable::distribution_named("categorical"),
                 "Tensor logits, float temperature=1.0, SymInt? top_k=None, float? top_p=None, "
                 "float? min_p=None, Tensor? out=None, " +
                     kFullShape,
                 sample_of_logits);
}

}  // namespace paddle_rng::ops
