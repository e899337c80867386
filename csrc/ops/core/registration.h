// The ways in which this library defines an operator.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "ops/core/source.h"

namespace paddle_rng::ops {

// kHidden: it may touch state that its schema does not show.
enum class Effect { kInSchema, kHidden };

// Returns the operator's name.
std::string define_schema(torch::Library& library, const std::string& schema, Effect effect,
                          bool is_composite);

// A pure operator that computes, on every device and on meta, and has a derivative.
template <class Kernel>
void define_differentiable(torch::Library& library, const std::string& schema, Kernel* kernel,
                           Kernel* with_autograd) {
  const std::string name =
      define_schema(library, schema, Effect::kInSchema, /*is_composite=*/false);
  library.impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, kernel);
  library.impl(name.c_str(), c10::DispatchKey::Autograd, with_autograd);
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
// torch.jit.trace if it takes a Device, which that cannot record; others then follow their input.
template <class Function>
void define_composite(torch::Library& library, const std::string& schema, Function* function,
                      Effect effect) {
  using enum c10::DispatchKey;
  const std::string name = define_schema(library, schema, effect, /*is_composite=*/true);
  for (const auto key : {CompositeImplicitAutograd, FuncTorchVmapMode, FuncTorchBatched}) {
    library.impl(name.c_str(), key, function);
  }
  if (schema.find("Device?") != schema.npos) library.impl(name.c_str(), Tracer, function);
}

// The arguments that every sampler ends with.
struct Common {
  Source source;
  at::OptionalSymIntArrayRef region;
};

template <auto sampler>
struct WithCommon;

template <class... Arguments, at::Tensor (*sampler)(Common&, Arguments...)>
struct WithCommon<sampler> {
  static at::Tensor call(Arguments... arguments, std::optional<std::string_view> stream,
                         at::OptionalIntArrayRef card, const std::optional<at::Tensor>& key,
                         const std::optional<at::Tensor>& state,
                         const std::optional<at::Generator>& generator,
                         at::OptionalSymIntArrayRef region) {
    Common common = {{stream, card, key, state, generator}, region};
    return sampler(common, std::forward<Arguments>(arguments)...);
  }
};

inline const std::string kFactoryOutput =
    "ScalarType? dtype=None, Device? device=None, Tensor? out=None";
inline const std::string kFullShape = "SymInt[]? full_shape=None";

// A public sampler. `own` lists the arguments that follow its first, Common.
template <auto sampler>
void define_sampler(torch::Library& library, const char* name, const std::string& own) {
  define_composite(library,
                   c10::str(name, "(", own,
                            ", str? stream=None, int[]? card=None, Tensor? key=None, "
                            "Tensor? state=None, Generator? generator=None, SymInt[]? region=None"
                            ") -> Tensor"),
                   WithCommon<sampler>::call, Effect::kHidden);
}

// The kernel gives the signature.
template <class Kernel>
auto find_operator(const char* name, Kernel*) {
  const std::string qualified = c10::str("paddle_rng::", name);
  return c10::Dispatcher::singleton().findSchemaOrThrow(qualified.c_str(), "").typed<Kernel>();
}

}  // namespace paddle_rng::ops
