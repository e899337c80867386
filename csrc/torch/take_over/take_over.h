// Puts the routes in the way of torch's random operators, and takes them away again.
#pragma once

#include <map>
#include <string>

#include "core/exported.h"
#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {

// What only Python can do.
struct Hooks {
  // Whether a compiler is at work in this thread. The inputs that it makes up to time its kernels
  // are left to torch.
  bool (*is_compiling)();
  // torch.ops would print a warning of C++'s, past Python's filters.
  void (*warn)(const std::string& message);
  FusedAttention attend;
};

// It must not run beside a call of a random operator in another thread, and nor must release().
// The result says, for each operator that torch tags as seeded, whether it is a "leaf" or a
// "composite" with a route, is "made of others", is "silent" since it draws nothing, or "warns".
EXPORTED std::map<std::string, std::string> take_over(bool exact_attention, Hooks hooks);
EXPORTED void release();
EXPORTED bool is_taken_over();

}  // namespace paddle_rng::ops::routes
