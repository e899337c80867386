#include "torch/sources/torch_generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#include "torch/sources/backward.h"
#include "torch/sources/global_source.h"

namespace paddle_rng::ops {
namespace {

std::atomic<void (*)()> pending_cuda_start = nullptr;

class TorchSource : public Source {
 public:
  TorchSource(Role role, at::Generator generator, bool with_whole_seed)
      : Source(role, kPortable),
        generator_(std::move(generator)),
        with_whole_seed_(with_whole_seed) {}

  void draw(const Job& job, Snapshot* before) override {
    if (role == kTorch) {
      global::note_capture(job.device);
      backward::refuse_if_node_is_from_block();
    } else if (generator_ != default_generator(device())) {
      backward::refuse_in_backward();  // torch's checkpoint restores only its default generators.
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
  bool counts_calls() const override { return device().is_cuda(); }
  bool is_torch_generator() const override { return true; }

 private:
  Ticket take(const Job& job) {
    if constexpr (kWithCuda) {
      if (device().is_cuda()) {
        const Ticket ticket = take_from_cuda_generator(generator_, job.calls());
        TORCH_CHECK(!ticket.seed_at || job.device.is_cuda(),
                    "a CUDA graph cannot capture a draw on the CPU");
        return ticket;
      }
    }
    check_not_capturing(job.device, role == kTorch
                                        ? kKeysComeFromHost
                                        : "the torch.Generator is on the CPU. Use a CUDA one");
    const std::lock_guard lock(generator_.mutex());
    auto* engine = generator_.get<at::CPUGeneratorImpl>();
    const uint64_t high_half = with_whole_seed_ ? engine->current_seed() >> 32 << 32 : 0;
    return {{engine->random64() ^ high_half, engine->random64()}};
  }

  mutable at::Generator generator_;
  const bool with_whole_seed_;
};

}  // namespace

SourcePtr torch_source(Source::Role role, at::Generator generator, bool with_whole_seed) {
  return std::make_shared<TorchSource>(role, std::move(generator), with_whole_seed);
}

void before_first_cuda_draw(void (*start_cuda)()) { pending_cuda_start = start_cuda; }

const at::Generator& default_generator(c10::Device device) {
  if (const auto start_cuda = device.is_cuda() ? pending_cuda_start.load() : nullptr) {
    start_cuda();
    pending_cuda_start = nullptr;
  }
  return at::globalContext().defaultGenerator(device);
}

}  // namespace paddle_rng::ops
