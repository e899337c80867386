#include "ops/core/state_lock.h"

#include <c10/core/Event.h>
#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <unordered_map>

#include "launch/cuda/runtime.h"

namespace paddle_rng::ops {
namespace {

// States are plain tensors, with no room for a mutex, so their locks are kept by address.
struct Locks {
  std::mutex mutex;
  std::condition_variable released;
  std::vector<const void*> held;
  std::unordered_map<const void*, c10::Stream> last_streams;
};

Locks* locks = new Locks;
[[maybe_unused]] const int locks_fork_hook =
    pthread_atfork(nullptr, nullptr, [] { locks = new Locks; });

void follow_last_stream(const void* state, c10::Device device) {
  if constexpr (kWithCuda) {
    const c10::Stream current = c10::impl::getDeviceGuardImpl(c10::kCUDA)->getStream(device);
    const c10::Stream last =
        std::exchange(locks->last_streams.try_emplace(state, current).first->second, current);
    if (last == current) return;
    // No event may cross the edge of a capture. torch.cuda.graph synchronises before it begins.
    if (cuda::is_capturing(last.device_index(), last.id()) !=
        cuda::is_capturing(current.device_index(), current.id())) {
      return;
    }
    c10::Event done(c10::kCUDA);
    done.record(last);
    done.block(current);
  }
}

}  // namespace

StateLock::StateLock(const void* state, c10::Device device) : state_(state) {
  std::unique_lock lock(locks->mutex);
  locks->released.wait(lock, [&] { return std::ranges::count(locks->held, state) == 0; });
  if (device.is_cuda()) follow_last_stream(state, device);
  locks->held.push_back(state);
}

StateLock::~StateLock() {
  const std::lock_guard lock(locks->mutex);
  std::erase(locks->held, state_);
  locks->released.notify_all();
}

}  // namespace paddle_rng::ops
