// The operators of attention with the portable stream's dropout. Their kernels are Triton's, and
// paddle_rng/_take_over/attention.py adds them. Autograd is here, since in Python it leaves the GPU
// waiting.
#include <torch/autograd.h>

#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

std::tuple<at::Tensor, at::Tensor, at::Tensor> attention_backward(
    const at::Tensor& d_output, const at::Tensor& output, const at::Tensor& rows,
    const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
    const std::optional<at::Tensor>& bias, const at::Tensor& keys, double p, bool is_causal,
    double scale) {
  static const auto op = find_operator("_attention_backward", attention_backward);
  return op.call(d_output, output, rows, query, key, value, bias, keys, p, is_causal, scale);
}

struct PortableAttention : torch::autograd::Function<PortableAttention> {
  static constexpr bool is_traceable = true;  // By compiled autograd.

  static std::tuple<at::Tensor, at::Tensor> with_autograd(const at::Tensor& query,
                                                          const at::Tensor& key,
                                                          const at::Tensor& value,
                                                          const std::optional<at::Tensor>& bias,
                                                          const at::Tensor& keys, double p,
                                                          bool is_causal, double scale) {
    at::Tensor rows;
    const at::Tensor output = apply(query, key, value, bias, keys, p, is_causal, scale, &rows);
    return {output, rows};
  }

  // `rows` goes out through a pointer, since compiled autograd refuses a result with no derivative.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& query,
                            const at::Tensor& key, const at::Tensor& value,
                            const std::optional<at::Tensor>& bias, const at::Tensor& keys, double p,
                            bool is_causal, double scale, at::Tensor* rows) {
    static const auto op = find_operator("_attention", with_autograd);
    const BelowAutograd below;
    at::Tensor output;
    std::tie(output, *rows) = op.call(query, key, value, bias, keys, p, is_causal, scale);
    context->save_for_backward(
        {output, *rows, query, key, value, bias.value_or(at::Tensor()), keys});
    context->saved_data["p"] = p;
    context->saved_data["is_causal"] = is_causal;
    context->saved_data["scale"] = scale;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_results) {
    variable_list d_arguments(9);
    const variable_list saved = context->get_saved_variables();
    const auto bias = saved[5].defined() ? std::optional(saved[5]) : std::nullopt;
    auto& numbers = context->saved_data;
    std::tie(d_arguments[0], d_arguments[1], d_arguments[2]) = attention_backward(
        d_results[0], saved[0], saved[1], saved[2], saved[3], saved[4], bias, saved[6],
        numbers["p"].toDouble(), numbers["is_causal"].toBool(), numbers["scale"].toDouble());
    return d_arguments;
  }
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string arguments =
      "Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor keys, float p, "
      "bool is_causal, float scale";
  const auto define = [&](const std::string& schema, auto with_autograd) {
    const std::string name =
        define_schema(library, schema, Effect::kInSchema, /*is_composite=*/false);
    library.impl(name.c_str(), c10::DispatchKey::Autograd, std::move(with_autograd));
  };
  define("_attention(" + arguments + ") -> (Tensor, Tensor)", &PortableAttention::with_autograd);
  define("_attention_backward(Tensor grad, Tensor output, Tensor rows, " + arguments +
             ") -> (Tensor, Tensor, Tensor)",
         torch::autograd::autogradNotImplementedFallback());
}

}  // namespace paddle_rng::ops
