#include "torch/sources/place_source.h"

#include <ATen/CPUGeneratorImpl.h>

#include "torch/sources/shared_sequence.h"
#include "torch/sources/stack.h"
#include "torch/sources/tape.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops {
namespace {

struct PlaceSource : Source {
  PlaceSource(std::shared_ptr<SampleKeys> keys, WithoutTakeOver without_take_over)
      : Source(keys->samples ? kPerSample : kUse, kPortable, without_take_over),
        keys_now(std::move(keys)) {}

  void draw(const Job& job, Snapshot* before) override {
    TORCH_CHECK(role != kPerSample || !job.request.is_one_key_for_a_batch(), kTracedOutside);
    const std::shared_ptr<SampleKeys> keys = keys_in_force();
    const uint64_t counted = next_place++, place = place_from_torch().value_or(counted);
    if (before) *before = {.position = {0, place}, .keys = keys};
    try {
      keys->draw(job, place);
    } catch (...) {
      --next_place;
      throw;
    }
  }

  // Without the take-over, torch's seeding and states reach only its own generator.
  std::optional<uint64_t> place_from_torch() const {
    if (without_take_over != kRouted || sharing::is_taken_over()) return std::nullopt;
    at::Generator cpu = default_generator(at::kCPU);
    const std::lock_guard lock(cpu.mutex());
    return cpu.get<at::CPUGeneratorImpl>()->random64();
  }

  Snapshot snapshot() const override {
    return {.position = {0, next_place}, .keys = keys_in_force()};
  }

  void restore(const Snapshot& snapshot) override {
    std::shared_ptr<SampleKeys> other = snapshot.keys;  // Freeing the old may need the GIL.
    const std::lock_guard lock(mutex);
    keys_now.swap(other);
    next_place = snapshot.position.offset;
  }

  bool counts_places() const override { return true; }

  std::shared_ptr<SampleKeys> keys_in_force() const {
    const std::lock_guard lock(mutex);
    return keys_now;
  }

  mutable std::mutex mutex;
  std::shared_ptr<SampleKeys> keys_now;
  std::atomic<uint64_t> next_place = 0;
};

}  // namespace

SourcePtr source_of_places(std::shared_ptr<SampleKeys> keys,
                           Source::WithoutTakeOver without_take_over) {
  return std::make_shared<PlaceSource>(std::move(keys), without_take_over);
}

std::shared_ptr<SampleKeys> sample_keys_in_force() {
  const SourcePtr source = stack::top();
  TORCH_CHECK(source->role == Source::kPerSample, kTracedOutside);
  // The block may have been seeded anew since a checkpoint's forward pass.
  const std::shared_ptr<SampleKeys> replayed = tape::last_replayed_sample_keys();
  return replayed ? replayed : source->snapshot().keys;
}

}  // namespace paddle_rng::ops
