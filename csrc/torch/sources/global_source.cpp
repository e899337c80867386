#include "torch/sources/global_source.h"

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <pthread.h>

#include <map>

#include "torch/sources/backward.h"
#include "torch/sources/cuda_runtime.h"
#include "torch/sources/state.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops::global {
namespace {

// What pr.seed last set. It outlives follow_torch, for the draws that other threads have begun.
// StateLock(&seeded) guards its members.
struct {
  StreamChoice choice;
  GeneratorState on_host;
  std::vector<int64_t> cuda_offsets;
  std::map<c10::DeviceIndex, GeneratorState*> on_cuda;  // Newer than on_host and cuda_offsets.
} seeded;

// Draws read these without the lock.
std::atomic<std::optional<StreamChoice>> choice_in_force;
std::atomic<bool> is_captured = false, is_following_cpu = false;
static_assert(choice_in_force.is_always_lock_free);

// A forked child cannot use its parent's CUDA memory.
[[maybe_unused]] const int cuda_fork_hook = pthread_atfork(nullptr, nullptr, [] {
  new (&seeded.on_cuda) decltype(seeded.on_cuda);
  is_captured = false;
});

bool is_one_sequence() { return seeded.choice.stream != Stream::kPaddle; }

LockedState lock_on_cuda(c10::DeviceIndex index) {
  return {seeded.on_cuda.at(index), {c10::kCUDA, index}};
}

void install(c10::DeviceIndex index) {
  if constexpr (kWithCuda) {
    GeneratorState words = seeded.on_host;
    const std::vector<int64_t>& offsets = seeded.cuda_offsets;
    if (!is_one_sequence())
      words.position.offset = index < std::ssize(offsets) ? offsets[index] : 0;
    const c10::Device device(c10::kCUDA, index);
    const c10::DeviceGuard guard(device);
    const LockedState lock(cuda::global_state_address(), device);
    cuda::install_global_state(words);
    seeded.on_cuda[index] = cuda::global_state_address();
  }
}

LockedState state_for(const Job& job) {
  const auto& on_cuda = seeded.on_cuda;
  if (is_one_sequence() && !on_cuda.empty()) return lock_on_cuda(on_cuda.begin()->first);
  if (engine_device(job, seeded.choice).is_cpu()) return {&seeded.on_host, c10::kCPU};
  if (!on_cuda.contains(job.device.index())) install(job.device.index());
  return lock_on_cuda(job.device.index());
}

// An AMD card has an offset of its own too, though the host draws for it.
void draw_for_amd_card(const Job& job, Snapshot* before) {
  std::vector<int64_t>& offsets = seeded.cuda_offsets;
  const size_t index = job.destination.index();
  offsets.resize(std::max(offsets.size(), index + 1));
  uint64_t& offset = seeded.on_host.position.offset;
  const uint64_t of_host = std::exchange(offset, offsets[index]);
  const auto put_back =
      c10::make_scope_exit([&] { offsets[index] = std::exchange(offset, of_host); });
  LockedState(&seeded.on_host, c10::kCPU).draw(job, seeded.choice, before);
}

struct SeededSource : Source {
  explicit SeededSource(StreamChoice choice) : Source(kGlobalSeed, choice) {}

  void draw(const Job& job, Snapshot* before) override {
    backward::refuse_in_backward(identity());
    backward::refuse_if_node_is_from_block();
    const StateLock lock(&seeded);
    // Another thread may have seeded another stream since the job was checked.
    if (seeded.choice != choice) seeded.choice.check(job.request, job.destination);
    note_capture(job.device);
    if (!is_one_sequence() && seeded.choice.of(job) == Stream::kPaddleHip)
      return draw_for_amd_card(job, before);
    state_for(job).draw(job, seeded.choice, before);
  }

  Snapshot snapshot() const override {
    const StateLock lock(&seeded);
    GeneratorState words = seeded.on_host;
    std::vector<int64_t> offsets = seeded.cuda_offsets;
    for (const auto& [index, address] : seeded.on_cuda) {
      const GeneratorState newer = lock_on_cuda(index).read();
      if (is_one_sequence()) return {.choice = seeded.choice, .state = tensor_of(newer)};
      offsets.resize(std::max<size_t>(offsets.size(), index + 1));
      offsets[index] = newer.position.offset;
    }
    return {.choice = seeded.choice, .state = tensor_of(words), .cuda_offsets = offsets};
  }

  void restore(const Snapshot& snapshot) override { set(snapshot); }

  const void* identity() const override { return &seeded; }
  bool counts_calls() const override { return true; }
};

}  // namespace

SourcePtr source(c10::Device device) {
  if (const auto choice = seeded_choice()) {
    thread_local SourcePtr last;  // Allocating one for each draw takes a fiftieth of a small call.
    return last && last->choice == *choice ? last : last = std::make_shared<SeededSource>(*choice);
  }
  return followed_source(device, follows_cpu());
}

std::optional<StreamChoice> seeded_choice() { return choice_in_force; }

std::optional<std::pair<StreamChoice, uint64_t>> seeding() {
  const StateLock lock(&seeded);
  if (!seeded_choice()) return std::nullopt;
  return std::pair(seeded.choice, seeded.on_host.position.seed);
}

bool set(const std::optional<Snapshot>& snapshot) {
  const StateLock lock(&seeded);
  const auto choice = snapshot ? std::optional(snapshot->choice) : std::nullopt;
  const bool leaves_graphs_behind = choice != seeded_choice() && is_captured.exchange(false);
  if (snapshot) {
    seeded.on_host = LockedState(snapshot->state).read();
    seeded.choice = snapshot->choice;
    seeded.cuda_offsets = snapshot->cuda_offsets;
    // A graph's replay reads the GPU's state without calling us, so write that state now.
    if (!is_captured) seeded.on_cuda.clear();
    for (const auto& [index, address] : seeded.on_cuda) install(index);
  }
  choice_in_force = choice;
  return leaves_graphs_behind;
}

void note_capture(c10::Device device) {
  if (!is_captured && is_capturing(device)) is_captured = true;
}

void follow_cpu(bool follows) { is_following_cpu = follows; }

bool follows_cpu() { return is_following_cpu; }

}  // namespace paddle_rng::ops::global
