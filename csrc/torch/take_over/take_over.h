// Puts the routes in the way of torch's random operators, and takes them away again.
#pragma once

#include <map>
#include <string>

#include "torch/take_over/route.h"

namespace paddle_rng::ops::routes {

// Attention's four axes as they lie in memory, from the outermost to the innermost.
using AxisOrder = std::array<int64_t, 4>;

// What only Python can do. The package sets these when it is imported.
struct Hooks {
  // Whether a compiler is at work in this thread. The inputs that it makes up to time its kernels
  // are left to torch.
  std::function<bool()> is_compiling;
  // Under torch.ops, a C++ warning would be printed without passing Python's filters.
  std::function<void(const std::string& message)> warn;

  // These two get attention's query, key, value and any mask. The second gives nothing unless they
  // are DTensors.
  std::function<bool(const std::vector<at::Tensor>&)> can_fuse;
  std::function<std::optional<at::Tensor>(const std::vector<at::Tensor>&, bool has_usual_shapes,
                                          bool is_causal, double p, std::optional<double> scale,
                                          AxisOrder layout)>
      on_dtensors;
};
EXPORTED extern Hooks& python;

// The result says, for each operator that torch tags as seeded, whether it is a "leaf" or a
// "composite" with a route, is "made of others", is "silent" since it draws nothing, or "warns".
EXPORTED std::map<std::string, std::string> take_over(bool exact_attention);

// Puts our kernels in the way without taking over, so that a block can refuse or route torch's
// draws: see Source::WithoutTakeOver.
EXPORTED void watch();

// Kernels that are not removed pass each call on. torch cannot remove one beside other threads.
EXPORTED void release(bool removes_kernels);

}  // namespace paddle_rng::ops::routes
