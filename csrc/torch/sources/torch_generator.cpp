#include "torch/sources/torch_generator.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#include <map>

#include "core/portable/bits.h"
#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"
#include "torch/sources/global_source.h"
#include "torch/sources/shared_sequence.h"
#include "torch/sources/state_lock.h"

namespace paddle_rng::ops {
namespace {

constexpr uint64_t kSeekableWords = portable::kTorchCallWords << 24;
constexpr uint64_t kWordsBetweenCopies = 1 << 16;  // So that going back takes at most 0.1 ms.
constexpr size_t kMostEngines = 4096;              // 10 MB.

// Engines by their seed and the number of words that they have given.
std::map<std::pair<uint64_t, uint64_t>, at::mt19937> engines;

uint64_t high_half_of(uint64_t seed) { return seed >> 32 << 32; }

// What a draw gets from a CPU's engine with this seed, after `offset` words. That makes a GPU's
// generator give a CPU generator's numbers. Past 2^24 draws seeking would be slow, so it returns
// `own`.
Position position_as_on_cpu(Position own) {
  if (own.offset >= kSeekableWords) return own;
  const StateLock lock(&engines);
  if (engines.size() > kMostEngines) engines.clear();
  engines.try_emplace({own.seed, 0}, own.seed);
  auto nearest = engines.extract(std::prev(engines.upper_bound({own.seed, own.offset})));
  uint64_t& used = nearest.key().second;
  for (;; ++used, nearest.mapped()()) {
    if (used % kWordsBetweenCopies == 0) engines.try_emplace(nearest.key(), nearest.mapped());
    if (used == own.offset) break;
  }
  const Position position = next_position(nearest.mapped());
  used += portable::kTorchCallWords;
  engines.insert(std::move(nearest));
  return position;
}

// Where a draw's position comes from.
enum class Positions {
  kOwn,        // The generator's next words, or its seed and offset.
  kWholeSeed,  // Likewise, with all 64 bits of a CPU generator's seed.
  kShared,     // See shared_sequence.h.
  kAsOnCpu,    // Those that a CPU generator with the same seed would give.
};

class TorchSource : public Source {
 public:
  TorchSource(Role role, at::Generator generator, Positions positions)
      : Source(role, kPortable), generator_(std::move(generator)), positions_(positions) {}

  void draw(const Job& job, Snapshot* before) override {
    if (role == kTorch) {
      backward::refuse_if_node_is_from_block();
    } else if (current_backward_pass() != -1 && !is_free_in_backward()) {
      backward::refuse_in_backward(identity());
    }
    if (before) *before = snapshot();
    Ticket ticket = take(job);
    if (!before) return run(job, choice, ticket, portable::Origin::kTorchCall);
    before->origin = portable::Origin::kTorchCall;
    before->position = ticket.known;
    // Under capture the position is known only at a replay, so the snapshot keeps the key instead.
    if (ticket.seed_at) {
      before->words = at::empty({2}, at::TensorOptions(job.device).dtype(at::kLong));
      run(Job(key_request(job.device), before->words), choice, ticket, before->origin);
      before->origin = portable::Origin::kGiven;
    }
    before->draw(job);
  }

  Snapshot snapshot() const override {
    const std::lock_guard lock(generator_.mutex());
    return {.state = generator_.get_state()};
  }

  void restore(const Snapshot& snapshot) override {
    const std::lock_guard lock(generator_.mutex());
    generator_.set_state(snapshot.state);
  }

  const void* identity() const override { return generator_.get<c10::GeneratorImpl>(); }
  c10::Device device() const override { return generator_.device(); }
  bool counts_calls() const override { return device().is_cuda() && positions_ == Positions::kOwn; }
  bool is_torch_generator() const override { return true; }

  bool is_for(const at::Generator& generator, Positions positions) const {
    return generator_ == generator && positions_ == positions;
  }

 private:
  // torch's checkpoint restores its default generators. Under the take-over it has a tape for the
  // others, so a draw in backward is a hook's, which stock torch allows.
  bool is_free_in_backward() const {
    return generator_ == default_generator(device()) ||
           (role == kGenerator && sharing::is_taken_over());
  }

  Ticket advance_gpu(int64_t calls) {
    if constexpr (kWithCuda) return take_from_cuda_generator(generator_, calls);
    const std::lock_guard lock(generator_.mutex());
    const Position own = {generator_.current_seed(), generator_.get_offset()};
    generator_.set_offset(own.offset + calls * portable::kTorchCallWords);
    return {own};
  }

  Ticket take(const Job& job) {
    if (device().is_cuda()) {
      const Ticket own = advance_gpu(job.calls());
      if (own.seed_at) {  // Under capture. A replay reads only the GPU's own seed and offset.
        TORCH_CHECK(job.device.is_cuda(), "a CUDA graph cannot capture a draw on the CPU");
        if (role == kTorch) global::note_capture(job.device);
        return own;
      }
      if (positions_ == Positions::kShared) return {sharing::take_on_gpu(generator_, own.known)};
      return positions_ == Positions::kAsOnCpu ? Ticket{position_as_on_cpu(own.known)} : own;
    }
    if (positions_ == Positions::kShared) return {sharing::take_on_cpu()};
    check_not_capturing(job.device, role == kTorch
                                        ? kKeysComeFromHost
                                        : "the torch.Generator is on the CPU. Use a CUDA one");
    const std::lock_guard lock(generator_.mutex());
    return {next_position(*generator_.get<at::CPUGeneratorImpl>(),
                          positions_ == Positions::kWholeSeed)};
  }

  mutable at::Generator generator_;
  const Positions positions_;
};

}  // namespace

Position next_position(at::mt19937& engine) {
  const auto next_two = [&] {
    const uint64_t high = engine();
    return high << 32 | engine();
  };
  return {next_two() ^ high_half_of(engine.seed()), next_two()};
}

Position next_position(at::CPUGeneratorImpl& generator, bool with_whole_seed) {
  const uint64_t high_half = with_whole_seed ? high_half_of(generator.current_seed()) : 0;
  return {generator.random64() ^ high_half, generator.random64()};
}

SourcePtr torch_source(Source::Role role, at::Generator generator) {
  // A GPU's default generator is left out: it would repeat the keys that it shares with the CPU's.
  const bool is_as_on_cpu = generator.device().is_cuda() && sharing::is_taken_over() &&
                            generator != default_generator(generator.device());
  return std::make_shared<TorchSource>(role, std::move(generator),
                                       is_as_on_cpu ? Positions::kAsOnCpu : Positions::kOwn);
}

SourcePtr followed_source(c10::Device device, bool follows_cpu) {
  const bool shares = follows_cpu && sharing::is_taken_over();
  const bool has_own = shares ? device.is_cuda() : !follows_cpu && has_kernels(device);
  const Positions positions = shares        ? Positions::kShared
                              : follows_cpu ? Positions::kWholeSeed
                                            : Positions::kOwn;
  const at::Generator& generator = default_generator(has_own ? device : c10::kCPU);
  // An allocation would slow a small call. Two are kept, as a draw on a GPU asks for the CPU's too.
  thread_local std::shared_ptr<TorchSource> of_cpu, of_gpu;
  auto& last = has_own && device.is_cuda() ? of_gpu : of_cpu;
  if (last && last->is_for(generator, positions)) return last;
  return last = std::make_shared<TorchSource>(Source::kTorch, generator, positions);
}

std::atomic<void (*)()> pending_cuda_start = nullptr;

const at::Generator& default_generator(c10::Device device) {
  if (const auto start_cuda = device.is_cuda() ? pending_cuda_start.load() : nullptr) {
    start_cuda();
    pending_cuda_start = nullptr;
  }
  // The generators are remembered, since asking torch's hooks for the device slows a small call.
  static const at::Generator& of_cpu = at::globalContext().defaultGenerator(at::kCPU);
  if (device.is_cpu()) return of_cpu;
  thread_local std::pair<c10::Device, const at::Generator*> last = {c10::kCPU, nullptr};
  if (last.first != device || !device.has_index()) {
    last = {device, &at::globalContext().defaultGenerator(device)};
  }
  return *last.second;
}

}  // namespace paddle_rng::ops
