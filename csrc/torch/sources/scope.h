// What pr.use and pr.per_sample put in the global source's place, for one thread.
#pragma once

#include "core/exported.h"
#include "torch/sources/source.h"

namespace paddle_rng::ops {

// The keys of a per_sample block. A draw has a key for each row of its first axis: the row's key,
// combined by xor with the key of the draw's place. So rows are worked out once for all draws.
class SampleKeys {
 public:
  SampleKeys(portable::Key key, at::Tensor ids) : key_(key), ids_(std::move(ids)) {}

  portable::Key of_place(uint64_t place) const;
  at::Tensor of_rows(int64_t rows, c10::Device device);

 private:
  const portable::Key key_;
  const at::Tensor ids_;
  std::mutex mutex_;
  std::unordered_map<c10::Stream, std::map<int64_t, at::Tensor>> known_rows_;
};

// With neither member set it stands for the global source, and hides the scopes around it.
struct Scope {
  std::optional<Source> generator;
  std::shared_ptr<SampleKeys> samples;
  uint64_t place = 0;  // How many draws `samples` have had.
};

namespace scope {

EXPORTED void enter(Scope scope);
EXPORTED void leave();

// Null outside any. A backward pass is outside those in which it was started, as it has to be on a
// GPU, where it runs in another thread.
EXPORTED Scope* current();

inline bool is_per_sample() { return current() && current()->samples; }

// Whether the autograd node that is running was made inside a scope, which is no longer in force.
bool has_lost_scope();

}  // namespace scope
}  // namespace paddle_rng::ops
