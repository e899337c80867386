#include "torch/sources/sample_keys.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/bitwise_xor.h>
#include <ATen/ops/empty.h>

#include "torch/child_keys.h"
#include "torch/private_api/internals.h"
#include "torch/sources/state_lock.h"

namespace paddle_rng::ops {
namespace {

at::Tensor key_on_host(portable::Key key) {
  const at::Tensor words = unseen_empty_on_cpu({2}, at::kLong);
  *static_cast<portable::Key*>(words.mutable_data_ptr()) = key;
  return words;
}

// A copy from the host need not wait for the device.
at::Tensor moved_to(c10::Device device, const at::Tensor& words) {
  return words.to(device, at::kLong, /*non_blocking=*/words.is_cpu());
}

// What pr.split gives each of the keys, as one batch.
at::Tensor split_each(const at::Tensor& keys, int64_t n) {
  const at::Tensor parents = keys.view({-1, 1, 2}).expand({-1, n, 2});
  const at::Tensor numbers = at::arange(n, keys.options()).expand({parents.size(0), n});
  return child_keys(parents, numbers, portable::Origin::kSplit).flatten(0, 1);
}

struct PerSampleSource : Source {
  explicit PerSampleSource(std::shared_ptr<SampleKeys> samples)
      : Source(kPerSample, kPortable), samples_now(std::move(samples)) {}

  void draw(const Job& job, Snapshot* before) override {
    TORCH_CHECK(!job.request.is_one_key_for_a_batch(), kTracedOutside);
    const std::shared_ptr<SampleKeys> samples = samples_in_force();
    const uint64_t place = next_place++;
    if (before) *before = {.position = {0, place}, .samples = samples};
    try {
      samples->draw(job, place);
    } catch (...) {
      --next_place;
      throw;
    }
  }

  Snapshot snapshot() const override {
    return {.position = {0, next_place}, .samples = samples_in_force()};
  }

  void restore(const Snapshot& snapshot) override {
    std::shared_ptr<SampleKeys> other = snapshot.samples;  // Freeing the old may need the GIL.
    const std::lock_guard lock(mutex);
    samples_now.swap(other);
    next_place = snapshot.position.offset;
  }

  std::shared_ptr<SampleKeys> samples_in_force() const {
    const std::lock_guard lock(mutex);
    return samples_now;
  }

  mutable std::mutex mutex;
  std::shared_ptr<SampleKeys> samples_now;
  std::atomic<uint64_t> next_place = 0;
};

}  // namespace

SampleKeys::SampleKeys(portable::Key key, at::Tensor ids)
    : key_(key),
      ids_(std::move(ids)),
      ids_stream_(current_stream_of(ids_.device())),
      ids_are_filled_(ids_.device().type()) {
  if (ids_.is_cuda()) ids_are_filled_.record(ids_stream_);
}

// Another stream must wait until the ids are filled, and keep their memory until it has read them.
at::Tensor SampleKeys::ids_on(c10::Device device) const {
  if (const c10::Stream reader = current_stream_of(ids_.device()); reader != ids_stream_) {
    ids_are_filled_.block(reader);
    ids_.record_stream(reader);
  }
  return moved_to(device, ids_);
}

std::shared_ptr<SampleKeys> SampleKeys::with_key(portable::Key key) const {
  return std::make_shared<SampleKeys>(key, ids_on(ids_.device()));
}

portable::Key SampleKeys::of_place(uint64_t place) const {
  return portable::derive(key_, portable::Origin::kSplit, place);
}

at::Tensor SampleKeys::of_rows(int64_t rows, c10::Device device) {
  const StateLock lock(this);
  at::Tensor& keys = known_rows_[current_stream_of(device)][rows];
  if (keys.defined()) return keys;

  const Unobserved unobserved;
  const int64_t samples = ids_.numel();
  if (samples == 0 || rows % samples != 0) {
    if (rows > 0)
      TORCH_WARN(
          "pr.per_sample: a draw ignores the ids, as its first axis is not a multiple of their "
          "number. That is right only for noise that a whole batch shares. Pass the ids of the "
          "batch in hand, and put the batch first");
    return keys = split_each(moved_to(device, key_on_host(of_place(0))), rows);
  }
  const at::Tensor parents = moved_to(device, key_on_host(key_)).expand({samples, 2});
  const at::Tensor of_samples = child_keys(parents, ids_on(device), portable::Origin::kFoldIn);
  return keys = split_each(of_samples, rows / samples);
}

void SampleKeys::draw(const Job& job, uint64_t place) {
  const Request& request = job.request;
  const auto run_from_place = [&](const Job& job) {
    Ticket ticket = {of_place(place)};
    run(job, kPortable, ticket, portable::Origin::kGiven);
  };
  if (!request.has_batch_axis()) return run_from_place(job);
  const Unobserved unobserved;
  at::Tensor rows = of_rows(request.shape[0].expect_int(), job.device);
  if (request.region) rows = request.slice_of(0).of(rows, 0);
  // A kernel writes the place's key, since a copy from the host would take longer.
  const at::Tensor place_key = at::empty({2}, rows.options());
  run_from_place(Job(key_request(job.device), place_key));
  const at::Tensor keys = at::bitwise_xor(rows, place_key);
  const Job by_rows(request, job.output, keys, job.mask);
  TORCH_CHECK_VALUE(by_rows.fits, "pr.per_sample cannot draw so many axes: ", job.output.sizes());
  Snapshot{.words = keys}.draw(by_rows);
}

SourcePtr per_sample_source(std::shared_ptr<SampleKeys> samples) {
  return std::make_shared<PerSampleSource>(std::move(samples));
}

}  // namespace paddle_rng::ops
