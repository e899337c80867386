#include "core/launch/cpu/threads.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/host.h"
#include "core/launch/cpu/float_mode.h"
#include "core/math/exact.h"

namespace paddle_rng::cpu {
namespace {

// OpenMP's threads do not survive a fork, and the child would wait for them for ever.
bool forked = false;
[[maybe_unused]] const int fork_hook = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// The parts that a thread starts on. On its own cache line.
struct alignas(64) Share {
  std::atomic<int64_t> next;
  int64_t end;
};

}  // namespace

// A thread that finishes its share helps with the others', because cores differ in speed and
// Poisson rates in cost. Starting on a fixed share keeps a reused output in the same core's cache.
void in_parallel(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count == 0) return;
  if (count <= grain || forked || host::thread_count() == 1) {
    const StandardFloatMode mode;
    return body(0, count);
  }
  const int64_t parts = math::ceil_div(count, grain);
  const int64_t threads = std::min(parts, host::thread_count());
  std::vector<Share> shares(threads);
  for (int64_t i = 0; i < threads; ++i) {
    shares[i].next = parts * i / threads;
    shares[i].end = parts * (i + 1) / threads;
  }
  host::on_each_thread(threads, [&](int64_t own) {
    const StandardFloatMode mode;
    for (int64_t i = 0; i < threads; ++i) {
      Share& share = shares[(own + i) % threads];
      for (int64_t part; share.next < share.end && (part = share.next++) < share.end;) {
        body(part * grain, std::min(count, (part + 1) * grain));
      }
    }
  });
}

}  // namespace paddle_rng::cpu
