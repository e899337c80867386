#include "torch/private_api/aten_kernels.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace paddle_rng::ops {
namespace {

using Key = c10::DispatchKey;

struct FirstTry {
  AtenKernels::Attempt attempt;
  std::optional<c10::SafeKernelFunction> replaced;  // With none, a call goes on to the backend.
};

// It is filled before any kernel is registered, and never freed, since threads may outlive main.
auto& first_tries = *new std::array<std::unordered_map<c10::OperatorHandle, FirstTry>,
                                    size_t(Key::EndOfAliasKeys) + 1>;

auto& tries_at(Key key) { return first_tries[size_t(key)]; }

// Calls read the dispatcher's table without a lock, and may pair a new function with the old
// kernel's object. So this function has no object.
template <Key kPlace>
void try_first(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const auto& [attempt, replaced] = tries_at(kPlace).at(op);
  if (attempt(op, *stack)) return;
  if (replaced) return replaced->callBoxed(op, keys, stack);
  op.redispatchBoxed(
      keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, Key::BackendSelect), stack);
}

template <Key kPlace>
void register_at(torch::Library& library) {
  for (const auto& [op, unused] : tries_at(kPlace)) {
    library.impl(c10::toString(op.operator_name()).c_str(), kPlace,
                 torch::CppFunction::makeFromBoxedFunction<&try_first<kPlace>>());
  }
}

}  // namespace

AtenKernels::AtenKernels() { first_tries = {}; }

void AtenKernels::before_backends(const c10::OperatorHandle& op, Attempt attempt) {
  FirstTry& entry = tries_at(Key::BackendSelect)[op] = {std::move(attempt)};
  if (op.hasKernelForDispatchKey(Key::BackendSelect)) {
    entry.replaced = op.getComputedKernelForDispatchKey(Key::BackendSelect);
  }
}

void AtenKernels::before_composite(const c10::OperatorHandle& op, Attempt attempt) {
  tries_at(Key::CompositeImplicitAutograd)[op] = {attempt,
                                                  op.getComputedKernelForDispatchKey(Key::CPU)};
  for (const auto key : {Key::FuncTorchDynamicLayerFrontMode, Key::FuncTorchBatchedDecomposition}) {
    if (!op.hasKernelForDispatchKey(key)) continue;
    const auto served = key == Key::FuncTorchBatchedDecomposition ? Key::FuncTorchBatched : key;
    tries_at(key)[op] = {attempt, op.getComputedKernelForDispatchKey(served)};
  }
}

void AtenKernels::register_all() {
  register_at<Key::BackendSelect>(library_);
  register_at<Key::CompositeImplicitAutograd>(library_);
  register_at<Key::FuncTorchDynamicLayerFrontMode>(library_);
  register_at<Key::FuncTorchBatchedDecomposition>(library_);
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
