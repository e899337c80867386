// The operators of attention with the portable stream's dropout, and their derivatives.
#include "torch/attention/attention.h"

#include <ATen/ops/full_like.h>
#include <torch/autograd.h>

#include "torch/dispatch/traced.h"
#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops::attention {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

variable_list as_list(const Gradients& gradients) {
  return std::apply([](const auto&... each) { return variable_list{each...}; }, gradients);
}

void save_numbers(AutogradContext* context, double p, bool is_causal, double scale) {
  context->saved_data["p"] = p;
  context->saved_data["is_causal"] = is_causal;
  context->saved_data["scale"] = scale;
}

const auto& forward_operator() {
  static const auto op = find_operator("_attention", forward);
  return op;
}

const auto& backward_operator() {
  static const auto op = find_operator("_attention_backward", backward);
  return op;
}

// Its derivative is written out, so the weights are held only while a second derivative is taken.
struct PortableAttentionGradients : torch::autograd::Function<PortableAttentionGradients> {
  static Gradients with_autograd(const at::Tensor& d_output, const at::Tensor& output,
                                 const at::Tensor& totals, const at::Tensor& mask,
                                 const at::Tensor& query, const at::Tensor& key,
                                 const at::Tensor& value, MaybeTensor bias, const at::Tensor& keys,
                                 MaybeTensor samples, MaybeTensor shifts, double p, bool is_causal,
                                 double scale, bool with_bias) {
    if (has_derivative(d_output) || has_derivative(query) || has_derivative(key) ||
        has_derivative(value) || (bias && has_derivative(*bias))) {
      // The derivative computes the output again from the inputs, so none flows through this one.
      const variable_list all = apply(d_output, query, key, value, bias, output.detach(), totals,
                                      mask, keys, samples, shifts, p, is_causal, scale, with_bias);
      return {all[0], all[1], all[2], all[3]};
    }
    const BelowAutograd below;
    return backward_operator().call(d_output, output, totals, mask, query, key, value, bias, keys,
                                    samples, shifts, p, is_causal, scale, with_bias);
  }

  static variable_list forward(AutogradContext* context, const at::Tensor& d_output,
                               const at::Tensor& query, const at::Tensor& key,
                               const at::Tensor& value, MaybeTensor bias, const at::Tensor& output,
                               const at::Tensor& totals, const at::Tensor& mask,
                               const at::Tensor& keys, MaybeTensor samples, MaybeTensor shifts,
                               double p, bool is_causal, double scale, bool with_bias) {
    context->save_for_backward({d_output, query, key, value, or_undefined(bias), keys,
                                or_undefined(samples), or_undefined(shifts)});
    save_numbers(context, p, is_causal, scale);
    context->saved_data["with_bias"] = with_bias;
    const BelowAutograd below;
    return as_list(backward_operator().call(d_output, output, totals, mask, query, key, value, bias,
                                            keys, samples, shifts, p, is_causal, scale, with_bias));
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_results) {
    static const auto derivative = c10::Dispatcher::singleton().findSchemaOrThrow(
        "paddle_rng::_attention_double_backward", "");
    torch::jit::Stack stack(d_results.begin(), d_results.end());
    if (!context->saved_data["with_bias"].toBool()) stack.back() = c10::IValue();
    const variable_list saved = context->get_saved_variables();
    for (const at::Tensor& each : saved) stack.emplace_back(if_defined(each));
    for (const char* name : {"p", "is_causal", "scale"}) stack.push_back(context->saved_data[name]);
    derivative.callBoxed(stack);
    variable_list d_arguments(15);
    std::ranges::transform(stack, d_arguments.begin(), [](auto& each) { return each.toTensor(); });
    if (!saved[4].defined()) d_arguments[4].reset();
    return d_arguments;
  }
};

struct PortableAttention : torch::autograd::Function<PortableAttention> {
  static constexpr bool is_traceable = true;  // By compiled autograd.
  using Results = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

  static Results with_autograd(const at::Tensor& query, const at::Tensor& key,
                               const at::Tensor& value, MaybeTensor bias, const at::Tensor& keys,
                               MaybeTensor samples, MaybeTensor shifts, double p, bool is_causal,
                               double scale, c10::IntArrayRef layout) {
    Results results;
    std::get<0>(results) = apply(query, key, value, bias, keys, samples, shifts, p, is_causal,
                                 scale, layout, &results);
    return results;
  }

  // The totals and the mask go out through `results`, since compiled autograd refuses a result with
  // no derivative.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& query,
                            const at::Tensor& key, const at::Tensor& value, MaybeTensor bias,
                            const at::Tensor& keys, MaybeTensor samples, MaybeTensor shifts,
                            double p, bool is_causal, double scale, c10::IntArrayRef layout,
                            Results* results) {
    const BelowAutograd below;
    auto& [output, totals, mask] = *results = forward_operator().call(
        query, key, value, bias, keys, samples, shifts, p, is_causal, scale, layout);
    context->save_for_backward({output, totals, mask, query, key, value, or_undefined(bias), keys,
                                or_undefined(samples), or_undefined(shifts)});
    save_numbers(context, p, is_causal, scale);
    return std::move(output);
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_results) {
    const variable_list saved = context->get_saved_variables();
    auto& numbers = context->saved_data;
    const bool with_bias = saved[6].defined() && context->needs_input_grad(3);
    variable_list d_arguments = as_list(backward_operator().call(
        d_results[0], saved[0], saved[1], saved[2], saved[3], saved[4], saved[5],
        if_defined(saved[6]), saved[7], if_defined(saved[8]), if_defined(saved[9]),
        numbers["p"].toDouble(), numbers["is_causal"].toBool(), numbers["scale"].toDouble(),
        with_bias));
    if (!with_bias) d_arguments.pop_back();
    d_arguments.resize(12);
    return d_arguments;
  }
};

// The launches would convert the mask too, but once in each pass. And the program may overwrite a
// boolean mask before backward.
at::Tensor bias_of(const at::Tensor& mask, at::ScalarType dtype) {
  if (has_derivative(mask)) return mask;
  const at::Tensor own = unexpanded(mask);
  if (is_plain(mask)) return as_bias(own, dtype);
  return own.is_floating_point() ? own : at::full_like(own, -INFINITY, dtype).masked_fill_(own, 0);
}

}  // namespace

at::Tensor fused(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                 MaybeTensor mask, double p, bool is_causal, double scale,
                 c10::IntArrayRef layout) {
  const auto bias = mask ? std::optional(bias_of(*mask, query.scalar_type())) : std::nullopt;
  Request weights = {&kDropout,
                     {query.sym_size(0), query.sym_size(1), query.sym_size(2), key.sym_size(2)},
                     at::kFloat,
                     query.device()};
  const SourceOptions keyed = [&] {
    const RecordedAs written_out(weights);
    return take_key(weights, query.device(), {});
  }();
  weights.shape[1] = 1;  // The same tables serve every head.
  const SampleTables tables = keyed.is_for_samples ? attention_tables(weights) : SampleTables();
  return std::get<0>(forward_operator().call(query, key, value, bias, *keyed.key,
                                             if_defined(tables.rows), if_defined(tables.shifts), p,
                                             is_causal, scale, layout));
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string arguments =
      "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor keys, Tensor? samples, "
      "Tensor? shifts, float p, bool is_causal, float scale";
  define_differentiable(library,
                        "_attention(" + arguments + ", int[] layout) -> (Tensor, Tensor, Tensor)",
                        forward, &PortableAttention::with_autograd);
  define_differentiable(library,
                        "_attention_backward(Tensor grad, Tensor output, Tensor totals, "
                        "Tensor mask, " +
                            arguments + ", bool with_bias) -> (Tensor, Tensor, Tensor, Tensor)",
                        backward, &PortableAttentionGradients::with_autograd);
  // paddle_rng/_attention/hooks.py adds its kernel.
  define_schema(library,
                "_attention_double_backward(Tensor d_query, Tensor d_key, Tensor d_value, Tensor? "
                "d_bias, Tensor grad, " +
                    arguments + ") -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
                Effect::kInSchema, /*is_composite=*/true);
}

}  // namespace paddle_rng::ops::attention
