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
  // Under torch.ops, a C++ warning would be printed without passing Python's filters.
  void (*warn)(const std::string& message);
  FusedAttention attend;
};

// No other thread may be in a random operator during take_over() or release().
// The result says, for each operator that torch tags as seeded, whether it is a "leaf" or a
// "composite" with a route, is "made of others", is "silent" since it draws nothing, or "warns".
EXPORTED std::map<std::string, std::string> take_over(bool exact_attention, Hooks hooks);
EXPORTED void release();
EXPORTED bool is_taken_over();

}  // namespace paddle_rng::ops::routes
