// The ways in which this library defines an operator.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace paddle_rng::ops {

// What an operator changes.
enum class Effect {
  kInSchema,  // Only what its schema declares.
  kHidden,    // Also a source that is not among its arguments.
  kOnHost,    // Such a source, on the host. torch.compile keeps the operator out of CUDA graphs.
};

// Returns the operator's name.
std::string define_schema(torch::Library& library, const std::string& schema, Effect effect,
                          bool is_composite);

// An operator that computes, on every device and on meta, and has a derivative.
template <class Kernel, class WithAutograd>
void define_differentiable(torch::Library& library, const std::string& schema, Kernel* kernel,
                           WithAutograd with_autograd, Effect effect = Effect::kInSchema) {
  const std::string name = define_schema(library, schema, effect, /*is_composite=*/false);
  library.impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, kernel);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, std::move(with_autograd));
}

// An operator that computes, on every device and on meta. Autograd ignores it.
template <class Kernel>
void define_kernel(torch::Library& library, const std::string& schema, Kernel* kernel,
                   Effect effect = Effect::kInSchema) {
  define_differentiable(library, schema, kernel, torch::CppFunction::makeFallthrough(), effect);
}

// An operator made of others. Its kernel runs before vmap, which then sees only those others. A
// factory's kernel also runs before torch.jit.trace, which cannot record a Device argument.
void define_composite(torch::Library& library, const std::string& schema,
                      const std::function<torch::CppFunction()>& make_kernel, Effect effect);

template <class Function>
void define_composite(torch::Library& library, const std::string& schema, Function* function,
                      Effect effect = Effect::kInSchema) {
  define_composite(library, schema, [=] { return torch::CppFunction(function); }, effect);
}

// Finds one of our operators. The kernel is passed only for its type.
template <class Kernel>
auto find_operator(const char* name, Kernel*) {
  const std::string qualified = c10::str("paddle_rng::", name);
  return c10::Dispatcher::singleton().findSchemaOrThrow(qualified.c_str(), "").typed<Kernel>();
}

}  // namespace paddle_rng::ops
