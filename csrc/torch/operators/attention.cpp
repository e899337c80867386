// The operators of attention with the portable stream's dropout. Their kernels are Triton's, and
// paddle_rng/_take_over/attention.py adds them. Autograd is here, since in Python it leaves the GPU
// waiting.
//
// `keys` is the mask's key. Inside pr.per_sample, `samples` and `shifts` are its SampleTables.
#include <torch/autograd.h>

#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using MaybeTensor = const std::optional<at::Tensor>&;

at::Tensor or_none(MaybeTensor tensor) { return tensor.value_or(at::Tensor()); }

void save_attention_numbers(AutogradContext* context, double p, bool is_causal, double scale) {
  context->saved_data["p"] = p;
  context->saved_data["is_causal"] = is_causal;
  context->saved_data["scale"] = scale;
}

// Its derivative is written out, so the weights are held only while a second derivative is taken.
struct PortableAttentionGradients : torch::autograd::Function<PortableAttentionGradients> {
  using Gradients = std::tuple<at::Tensor, at::Tensor, at::Tensor>;

  static Gradients with_autograd(const at::Tensor& d_output, const at::Tensor& output,
                                 const at::Tensor& rows, const at::Tensor& query,
                                 const at::Tensor& key, const at::Tensor& value, MaybeTensor bias,
                                 const at::Tensor& keys, MaybeTensor samples, MaybeTensor shifts,
                                 double p, bool is_causal, double scale) {
    if (has_derivative(d_output) || has_derivative(query) || has_derivative(key) ||
        has_derivative(value)) {
      // The derivative computes the output again from the inputs, so none flows through this one.
      const variable_list results = apply(d_output, query, key, value, output.detach(), rows, bias,
                                          keys, samples, shifts, p, is_causal, scale);
      return {results[0], results[1], results[2]};
    }
    const BelowAutograd below;
    return op().call(d_output, output, rows, query, key, value, bias, keys, samples, shifts, p,
                     is_causal, scale);
  }

  static const c10::TypedOperatorHandle<decltype(with_autograd)>& op() {
    static const auto found = find_operator("_attention_backward", with_autograd);
    return found;
  }

  static variable_list forward(AutogradContext* context, const at::Tensor& d_output,
                               const at::Tensor& query, const at::Tensor& key,
                               const at::Tensor& value, const at::Tensor& output,
                               const at::Tensor& rows, MaybeTensor bias, const at::Tensor& keys,
                               MaybeTensor samples, MaybeTensor shifts, double p, bool is_causal,
                               double scale) {
    context->save_for_backward(
        {d_output, query, key, value, or_none(bias), keys, or_none(samples), or_none(shifts)});
    save_attention_numbers(context, p, is_causal, scale);
    const BelowAutograd below;
    const auto [d_query, d_key, d_value] =
        op().call(d_output, output, rows, query, key, value, bias, keys, samples, shifts, p,
                  is_causal, scale);
    return {d_query, d_key, d_value};
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_results) {
    static const auto derivative = c10::Dispatcher::singleton().findSchemaOrThrow(
        "paddle_rng::_attention_double_backward", "");
    torch::jit::Stack stack(d_results.begin(), d_results.end());
    for (const at::Tensor& saved : context->get_saved_variables()) {
      stack.push_back(saved.defined() ? c10::IValue(saved) : c10::IValue());
    }
    for (const char* name : {"p", "is_causal", "scale"}) stack.push_back(context->saved_data[name]);
    derivative.callBoxed(stack);
    variable_list d_arguments(13);
    for (size_t i = 0; i < stack.size(); ++i) d_arguments[i] = stack[i].toTensor();
    return d_arguments;
  }
};

struct PortableAttention : torch::autograd::Function<PortableAttention> {
  static constexpr bool is_traceable = true;  // By compiled autograd.

  static std::tuple<at::Tensor, at::Tensor> with_autograd(
      const at::Tensor& query, const at::Tensor& key, const at::Tensor& value, MaybeTensor bias,
      const at::Tensor& keys, MaybeTensor samples, MaybeTensor shifts, double p, bool is_causal,
      double scale, c10::IntArrayRef layout) {
    at::Tensor rows;
    const at::Tensor output =
        apply(query, key, value, bias, keys, samples, shifts, p, is_causal, scale, layout, &rows);
    return {output, rows};
  }

  // `rows` goes out through a pointer, since compiled autograd refuses a result with no derivative.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& query,
                            const at::Tensor& key, const at::Tensor& value, MaybeTensor bias,
                            const at::Tensor& keys, MaybeTensor samples, MaybeTensor shifts,
                            double p, bool is_causal, double scale, c10::IntArrayRef layout,
                            at::Tensor* rows) {
    static const auto op = find_operator("_attention", with_autograd);
    const BelowAutograd below;
    at::Tensor output;
    std::tie(output, *rows) =
        op.call(query, key, value, bias, keys, samples, shifts, p, is_causal, scale, layout);
    context->save_for_backward(
        {output, *rows, query, key, value, or_none(bias), keys, or_none(samples), or_none(shifts)});
    save_attention_numbers(context, p, is_causal, scale);
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_results) {
    variable_list d_arguments(12);
    const variable_list saved = context->get_saved_variables();
    const auto given = [&](int i) {
      return saved[i].defined() ? std::optional(saved[i]) : std::nullopt;
    };
    auto& numbers = context->saved_data;
    std::tie(d_arguments[0], d_arguments[1], d_arguments[2]) =
        PortableAttentionGradients::op().call(
            d_results[0], saved[0], saved[1], saved[2], saved[3], saved[4], given(5), saved[6],
            given(7), given(8), numbers["p"].toDouble(), numbers["is_causal"].toBool(),
            numbers["scale"].toDouble());
    return d_arguments;
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string arguments =
      "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor keys, Tensor? samples, "
      "Tensor? shifts, float p, bool is_causal, float scale";
  const auto define = [&](const std::string& schema, auto with_autograd) {
    const std::string name =
        define_schema(library, schema, Effect::kInSchema, /*is_composite=*/false);
    library.impl(name.c_str(), c10::DispatchKey::Autograd, std::move(with_autograd));
  };
  define("_attention(" + arguments + ", int[] layout=[0, 1, 2, 3]) -> (Tensor, Tensor)",
         &PortableAttention::with_autograd);
  define("_attention_backward(Tensor grad, Tensor output, Tensor rows, " + arguments +
             ") -> (Tensor, Tensor, Tensor)",
         &PortableAttentionGradients::with_autograd);
  define_schema(library,
                "_attention_double_backward(Tensor d_d_query, Tensor d_d_key, Tensor d_d_value, "
                "Tensor grad, " +
                    arguments + ") -> (Tensor, Tensor, Tensor, Tensor)",
                Effect::kInSchema, /*is_composite=*/true);
}

}  // namespace paddle_rng::ops
