#include "launch/cpu/threads.h"

#include <ATen/Parallel.h>
#include <pthread.h>

#include "launch/cpu/float_mode.h"

namespace paddle_rng::cpu {
namespace {

// OpenMP's threads do not survive a fork, and the child would wait for them for ever.
bool forked = false;
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

void in_parallel(int64_t count, int64_t grain, c10::function_ref<void(int64_t, int64_t)> body) {
  at::parallel_for(0, count, forked ? count : grain, [body](int64_t begin, int64_t end) {
    const StandardFloatMode mode;
    body(begin, end);
  });
}

}  // namespace paddle_rng::cpu
