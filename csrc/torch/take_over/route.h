// A route is what one of torch's random operators does while it is taken over.
//
// A *leaf* is an operator that has a kernel for each device. Its route runs below autograd, so
// torch's own gradient formula stays. A *composite* is made of other operators. It gets a route
// only if torch picks those by the device, or picks others than Paddle does.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "torch/sources/options.h"

namespace paddle_rng::ops::routes {

struct Routed {
  const c10::OperatorHandle& op;
  c10::ArrayRef<c10::IValue> arguments;
  SourceOptions source;  // The call's generator, or the global source.
  c10::SmallVector<at::Tensor, 3> results;

  const at::Tensor& tensor(int place) const { return arguments[place].toTensor(); }
  double number(int place) const { return arguments[place].toDouble(); }
  // Null for an overload that has none.
  const at::Tensor* out() const {
    return op.schema().arguments().back().is_out() ? &arguments.back().toTensor() : nullptr;
  }
  bool is_portable() const { return source.choice().stream == Stream::kPortable; }
};

// A route's function. It sets the results, or leaves them empty if the call draws nothing and is
// torch's to serve. For an overload with `out` they are copied there.
using Serve = std::function<void(Routed& call)>;

struct Route {
  const char* name;
  std::vector<const char*> overloads;
  Serve serve;
};

std::vector<Route> fills();
std::vector<Route> draws();
std::vector<Route> dropouts();  // These and the next two are composites.
std::vector<Route> attentions();
std::vector<Route> recurrent_layers();

// Runs torch's own CPU kernel on stand-ins, to raise its error for bad arguments. `stand_in` makes
// a substitute for each tensor that the call would write. No generator moves.
void rehearse(const Routed& call, FunctionRef<at::Tensor(const at::Tensor&)> stand_in);

// While it lives, it notes whether this thread has warned, and drops the warnings that hold
// `muted`.
class WarningWatch : c10::WarningHandler {
 public:
  explicit WarningWatch(const char* muted = nullptr) : muted_(muted) {}

  bool has_warned = false;

 private:
  void process(const c10::Warning& warning) override {
    has_warned = true;
    if (!muted_ || warning.msg().find(muted_) == std::string::npos) outer_->process(warning);
  }

  const char* muted_;
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

}  // namespace paddle_rng::ops::routes
