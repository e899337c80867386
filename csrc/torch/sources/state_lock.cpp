#include "torch/sources/state_lock.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace paddle_rng::ops {
namespace {

// States are plain tensors, with no room for a mutex, so their locks are kept by address.
struct Locks {
  std::mutex mutex;
  std::condition_variable released;
  std::vector<const void*> held;
};

Locks* locks = new Locks;
[[maybe_unused]] const int locks_fork_hook =
    pthread_atfork(nullptr, nullptr, [] { locks = new Locks; });

}  // namespace

StateLock::StateLock(const void* state) : state_(state) {
  std::unique_lock lock(locks->mutex);
  locks->released.wait(lock, [&] { return std::ranges::count(locks->held, state) == 0; });
  locks->held.push_back(state);
}

StateLock::~StateLock() {
  const std::lock_guard lock(locks->mutex);
  std::erase(locks->held, state_);
  locks->released.notify_all();
}

}  // namespace paddle_rng::ops
