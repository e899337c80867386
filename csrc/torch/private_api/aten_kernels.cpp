#include "torch/private_api/aten_kernels.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace paddle_rng::ops {
namespace {

using Key = c10::DispatchKey;

class FirstTry : public c10::OperatorKernel {
 public:
  // Without a `replaced` kernel, a call goes on to the backend.
  FirstTry(AtenKernels::Attempt attempt, std::optional<c10::SafeKernelFunction> replaced)
      : attempt_(std::move(attempt)), replaced_(std::move(replaced)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    if (attempt_(op, *stack)) return;
    if (replaced_) return replaced_->callBoxed(op, keys, stack);
    op.redispatchBoxed(
        keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, Key::BackendSelect), stack);
  }

 private:
  AtenKernels::Attempt attempt_;
  std::optional<c10::SafeKernelFunction> replaced_;
};

void add(torch::Library& library, const c10::OperatorHandle& op, c10::DispatchKey key,
         AtenKernels::Attempt attempt, std::optional<c10::SafeKernelFunction> replaced) {
  auto kernel = std::make_unique<FirstTry>(std::move(attempt), std::move(replaced));
  library.impl(c10::toString(op.operator_name()).c_str(), key,
               torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
}

}  // namespace

void AtenKernels::before_backends(const c10::OperatorHandle& op, Attempt attempt) {
  std::optional<c10::SafeKernelFunction> replaced;
  if (op.hasKernelForDispatchKey(Key::BackendSelect)) {
    replaced = op.getComputedKernelForDispatchKey(Key::BackendSelect);
  }
  add(library_, op, Key::BackendSelect, std::move(attempt), std::move(replaced));
}

void AtenKernels::before_composite(const c10::OperatorHandle& op, Attempt attempt) {
  add(library_, op, Key::CompositeImplicitAutograd, attempt,
      op.getComputedKernelForDispatchKey(Key::CPU));
  for (const auto key : {Key::FuncTorchDynamicLayerFrontMode, Key::FuncTorchBatchedDecomposition}) {
    if (!op.hasKernelForDispatchKey(key)) continue;
    const auto served = key == Key::FuncTorchBatchedDecomposition ? Key::FuncTorchBatched : key;
    add(library_, op, key, attempt, op.getComputedKernelForDispatchKey(served));
  }
}

std::vector<c10::OperatorHandle> seeded_aten_operators() {
  std::vector<c10::OperatorHandle> found;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (op && name.getNamespace() == "aten" && op->hasTag(at::Tag::nondeterministic_seeded)) {
      found.push_back(*op);
    }
  }
  return found;
}

bool is_made_of_others(const c10::OperatorHandle& op, bool on_every_device) {
  return op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd) ||
         (!on_every_device &&
          (op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) ||
           op.hasKernelForDispatchKey(Key::CompositeExplicitAutogradNonFunctional)));
}

}  // namespace paddle_rng::ops
