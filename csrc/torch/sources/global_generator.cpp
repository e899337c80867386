#include "torch/sources/global_generator.h"

#include <c10/core/DeviceGuard.h>
#include <pthread.h>

#include <map>

#include "torch/sources/cuda_runtime.h"

namespace paddle_rng::ops::global {
namespace {

// All under the lock on `on_cuda`.
Snapshot host;
std::map<c10::DeviceIndex, GeneratorState*> on_cuda;  // These are newer than `host`.
bool captured = false;                                // A graph draws from host.choice.

std::atomic<bool> is_following_cpu = false;

// A forked child cannot use its parent's CUDA memory.
[[maybe_unused]] const int cuda_fork_hook = pthread_atfork(nullptr, nullptr, [] {
  new (&on_cuda) decltype(on_cuda);
  captured = false;
});

bool is_one_sequence() { return host.choice->stream != Stream::kPaddle; }

LockedState lock_on_cuda(c10::DeviceIndex index) {
  return {on_cuda.at(index), {c10::kCUDA, index}};
}

void install(c10::DeviceIndex index) {
  if constexpr (kWithCuda) {
    GeneratorState words = host.state;
    if (!is_one_sequence()) {
      words.position.offset = index < std::ssize(host.cuda_offsets) ? host.cuda_offsets[index] : 0;
    }
    const c10::Device device(c10::kCUDA, index);
    const c10::DeviceGuard guard(device);
    const LockedState lock(cuda::global_state_address(), device);
    cuda::install_global_state(words);
    on_cuda[index] = cuda::global_state_address();
  }
}

LockedState state_for(const Job& job) {
  if (is_one_sequence() && !on_cuda.empty()) return lock_on_cuda(on_cuda.begin()->first);
  if (engine_device(job, *host.choice).is_cpu()) return {&host.state, c10::kCPU};
  if (!on_cuda.contains(job.device.index())) install(job.device.index());
  return lock_on_cuda(job.device.index());
}

}  // namespace

Snapshot get() {
  const StateLock lock(&on_cuda);
  Snapshot snapshot = host;
  if (!host.choice) return snapshot;
  for (const auto& [index, words] : on_cuda) {
    const GeneratorState state = lock_on_cuda(index).read();
    if (is_one_sequence()) return {host.choice, state, {}};
    snapshot.cuda_offsets.resize(std::max<size_t>(snapshot.cuda_offsets.size(), index + 1));
    snapshot.cuda_offsets[index] = state.position.offset;
  }
  return snapshot;
}

std::optional<StreamChoice> choice() {
  const StateLock lock(&on_cuda);
  return host.choice;
}

bool set(const Snapshot& snapshot) {
  const StateLock lock(&on_cuda);
  const bool strands = captured && snapshot.choice != host.choice;
  host = snapshot;
  captured &= !strands;
  // A replay does not pass through here, so what it reads must be reseeded now.
  if (!captured) on_cuda.clear();
  for (const auto& [index, words] : on_cuda) install(index);
  return strands;
}

void follow_cpu(bool follows) { is_following_cpu = follows; }

bool follows_cpu() { return is_following_cpu; }

bool visit(const Job& job, FunctionRef<void(LockedState&, const StreamChoice&)> use) {
  const StateLock lock(&on_cuda);
  if constexpr (kWithCuda) captured = captured || (job.device.is_cuda() && cuda::is_capturing());
  if (!host.choice) return false;
  LockedState state = state_for(job);
  use(state, *host.choice);
  return true;
}

}  // namespace paddle_rng::ops::global
