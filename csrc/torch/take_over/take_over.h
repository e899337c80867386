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
};

// Attention's four axes as they lie in memory, from the outermost to the innermost.
using AxisOrder = std::array<int64_t, 4>;

// The tensors are the query, the key, the value and any mask.
struct AttentionHooks {
  bool (*can_fuse)(const std::vector<at::Tensor>& tensors);
  // It gives nothing for other tensors.
  std::optional<at::Tensor> (*on_dtensors)(std::vector<at::Tensor> tensors, bool has_usual_shapes,
                                           bool is_causal, double p, std::optional<double> scale,
                                           AxisOrder layout);
};

// Call these once, before the functions below.
EXPORTED void set_hooks(Hooks hooks);
EXPORTED void set_attention_hooks(AttentionHooks hooks);

// The result says, for each operator that torch tags as seeded, whether it is a "leaf" or a
// "composite" with a route, is "made of others", is "silent" since it draws nothing, or "warns".
EXPORTED std::map<std::string, std::string> take_over(bool exact_attention);

// Puts our kernels in the way without taking over, so that a block can refuse or route torch's
// draws: see Source::WithoutTakeOver.
EXPORTED void watch();

// torch cannot take a kernel away safely beside other threads. Then ours stay, and do nothing.
EXPORTED void release(bool is_only_thread);

}  // namespace paddle_rng::ops::routes
