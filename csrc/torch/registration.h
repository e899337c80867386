// The ways in which this library defines an operator.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace paddle_rng::ops {

// kHidden: it may touch state that its schema does not show. kOnHost: and a CUDA graph could not
// repeat that, so torch.compile keeps it out of them.
enum class Effect { kInSchema, kHidden, kOnHost };

// Returns the operator's name.
std::string define_schema(torch::Library& library, const std::string& schema, Effect effect,
                          bool is_composite);

// A pure operator that computes, on every device and on meta, and has a derivative.
template <class Kernel, class WithAutograd>
void define_differentiable(torch::Library& library, const std::string& schema, Kernel* kernel,
                           WithAutograd with_autograd) {
  const std::string name =
      define_schema(library, schema, Effect::kInSchema, /*is_composite=*/false);
  library.impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, kernel);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, std::move(with_autograd));
}

// An operator that computes, on every device and on meta. Autograd passes it by.
template <class Kernel>
void define_kernel(torch::Library& library, const std::string& schema, Kernel* kernel,
                   Effect effect) {
  const std::string name = define_schema(library, schema, effect, /*is_composite=*/false);
  library.impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, kernel);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
}

// An operator made of others. vmap would take it whole, so it comes first. So it does for
// torch.jit.trace if it is a factory, whose Device that cannot record; others follow their input.
void define_composite(torch::Library& library, const std::string& schema,
                      const std::function<torch::CppFunction()>& make_kernel, Effect effect);

template <class Function>
void define_composite(torch::Library& library, const std::string& schema, Function* function,
                      Effect effect) {
  define_composite(library, schema, [=] { return torch::CppFunction(function); }, effect);
}

// The kernel gives the signature.
template <class Kernel>
auto find_operator(const char* name, Kernel*) {
  const std::string qualified = c10::str("paddle_rng::", name);
  return c10::Dispatcher::singleton().findSchemaOrThrow(qualified.c_str(), "").typed<Kernel>();
}

}  // namespace paddle_rng::ops
