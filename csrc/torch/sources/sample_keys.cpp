#include "torch/sources/sample_keys.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include "torch/private_api/internals.h"
#include "torch/sources/shared_sequence.h"
#include "torch/sources/stack.h"
#include "torch/sources/state_lock.h"
#include "torch/sources/tape.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops {
namespace {

using portable::Origin;

portable::Key key_of_sample(portable::Key key, int64_t id, int64_t repeat) {
  return portable::derive(portable::derive(key, Origin::kFoldIn, id), Origin::kSplit, repeat);
}

// A copy from the host need not wait for the device.
at::Tensor moved_to(c10::Device device, const at::Tensor& words) {
  return words.to(device, at::kLong, /*non_blocking=*/words.is_cpu());
}

struct TableEntry {
  portable::Key key;
  int64_t shift;
};

// `write` fills all the entries.
at::Tensor table_of(int64_t entries, c10::Device device, FunctionRef<void(TableEntry*)> write) {
  // CUDA copies up to 64 KiB of pageable memory at once. For more, the host waits for the GPU.
  const bool pinned = device.is_cuda() && entries * sizeof(TableEntry) > 1 << 16;
  const at::Tensor words = unseen_empty_on_cpu({entries, 3}, at::kLong, pinned);
  write(static_cast<TableEntry*>(words.mutable_data_ptr()));
  return moved_to(device, words);
}

// Without the axis for the two parts of complex values.
c10::IntArrayRef real_shape(const Request& request) {
  return c10::asIntArrayRefUnchecked(request.shape)
      .slice(0, request.shape.size() - request.is_complex);
}

// Whether the whole draw's strides into the tables serve its region: it cuts only the ends off axes
// other than the first, which counts as two.
bool keeps_strides(const Request& request) {
  for (size_t axis = 0; request.region && axis < request.shape.size(); ++axis) {
    const auto [start, count, step] = request.slice_of(axis);
    if (start != 0 || step != 1 || (axis == 0 && count != request.shape[0])) return false;
  }
  return true;
}

// Whether the hint is of a jagged tensor, and the block has no positions for its tokens.
bool needs_offsets(const AxisHint& hint, const Request& request, const BatchShape& batch) {
  if (!hint.offsets.defined()) return false;
  return batch.rows != 1 || batch.length != real_shape(request).at(hint.ragged_axis);
}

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

  // A routed block takes its places from torch's generator while torch is not taken over, because
  // torch's seeding and states then reach nothing else.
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

portable::Key SampleKeys::of_place(uint64_t place) const {
  return portable::derive(key, Origin::kSplit, place);
}

// After the tokens' entries comes one for the draws that all samples share.
at::Tensor SampleKeys::table_on(c10::Device device) {
  const StateLock lock(this);
  at::Tensor& table = tables_[current_stream_of(device)];
  if (table.defined()) return table;
  return table = table_of(samples->tokens.size() + 1, device, [&](TableEntry* entry) {
           const Samples::Token* last = nullptr;
           portable::Key own = {};
           for (const Samples::Token& token : samples->tokens) {
             const bool goes_on = last && last->id == token.id && last->repeat == token.repeat;
             if (!goes_on) own = key_of_sample(key, token.id, token.repeat);
             *entry++ = {own, token.shift};
             last = &token;
           }
           const uint64_t label = samples->options.batch_label;
           *entry = {label == 0 ? portable::Key{} : portable::key_at({label, 0}, Origin::kSeed)};
         });
}

// An entry for each token. It reads the offsets on the device, so the host does not wait.
at::Tensor SampleKeys::jagged_table(const at::Tensor& offsets, int64_t tokens, c10::Device device) {
  const at::Tensor starts = moved_to(device, offsets.narrow(0, 0, samples->list.size()));
  const at::Tensor of_samples = table_of(samples->list.size(), device, [&](TableEntry* entry) {
    for (const Samples::Sample& sample : samples->list) {
      *entry++ = {key_of_sample(key, sample.id, sample.repeat), sample.first_position};
    }
  });
  of_samples.select(1, 2).sub_(starts);
  const at::Tensor places = at::arange(tokens, starts.options());
  return of_samples.index_select(
      0,
      at::searchsorted(starts, places, /*out_int32=*/false, /*right=*/true).sub_(1).clamp_min_(0));
}

std::optional<Reading> SampleKeys::read(const Request& request) const {
  if (!request.has_batch_axis()) return std::nullopt;
  const AxisHint& hint = Hinting::current();
  const BatchShape& batch = samples->shape;
  c10::DimVector shape(real_shape(request));
  if (hint.offsets.defined()) {
    TORCH_CHECK_VALUE(
        hint.offsets.dim() == 1 && hint.ragged_axis >= 0 && hint.ragged_axis < std::ssize(shape),
        "bad offsets for a jagged draw of shape ", c10::IntArrayRef(shape));
    TORCH_CHECK_VALUE(!needs_offsets(hint, request, batch) ||
                          (hint.offsets.numel() == batch.rows + 1 && !batch.has_token_ids),
                      "pr.per_sample needs an id for each of the ", hint.offsets.numel() - 1,
                      " samples of a jagged tensor, got ", samples->list.size());
    return Reading{shape[0], std::nullopt, hint.ragged_axis + 1};
  }
  if (request.distribution == &kRandperm) shape.back() = -1;  // Its entries are never tokens.
  const auto reading = read_axes(shape, batch, hint.kind, request.distribution->has_rows);
  TORCH_CHECK_VALUE(
      reading || samples->options.shares_others, "pr.per_sample has ",
      batch.has_token_ids ? c10::str("ids for ", batch.rows, " x ", *batch.length, " tokens")
                          : c10::str(batch.rows, " ids"),
      ", but no axis of a draw of shape ", real_shape(request),
      " holds them. Pass the ids of the batch in hand, and batch_axis=1 for time-first tensors. "
      "Sample a distribution with .expand((batch_size,)).sample(). "
      "If this draw is meant to be the same in every batch, pass others='shared'");
  return reading;
}

Placement SampleKeys::place_by(const std::optional<Reading>& reading, const Request& request,
                               c10::Device device) {
  const c10::IntArrayRef shape = real_shape(request);
  const AxisHint& hint = Hinting::current();
  const bool is_jagged = reading && needs_offsets(hint, request, samples->shape);
  Placement placement = {is_jagged ? jagged_table(hint.offsets, shape[hint.ragged_axis], device)
                                   : table_on(device)};
  if (!reading) placement.keys = placement.keys.narrow(0, -1, 1);
  if (request.shape.empty()) return placement;
  const Reading axes = reading.value_or(Reading{request.shape[0].expect_int()});
  const int last = shape.size();
  const uint64_t last_pitch = request.is_complex ? 2 : 1;
  placement.inner = std::max<int64_t>(1, axes.inner);
  placement.steps.resize(request.shape.size() + 1);
  if (request.is_complex) placement.steps.back().index = 1;
  for (int axis = last, later = 0; axis >= 0; --axis) {
    if (axis == axes.rows) continue;
    placement.steps[axis].index = later == 0 ? last_pitch : pitch_of(later);
    ++later;
  }
  const bool has_tokens = is_jagged || samples->has_entry_for_each_token;
  const int64_t row_step = 3 * (has_tokens ? samples->shape.length.value_or(0) : 1);
  if (axes.rows) placement.steps[*axes.rows].keys = row_step;
  if (!has_tokens) return placement;

  std::optional<int> shifted = axes.has_keys_last ? std::optional(last) : std::nullopt;
  if (axes.tokens) {
    Placement::Steps& steps = placement.steps[*axes.tokens];
    steps.keys = 3;
    if (steps.index == last_pitch) {
      shifted = axes.tokens;
    } else {
      placement.key_shift_pitch = steps.index;
    }
  }
  if (shifted) {
    placement.shifts = placement.keys.select(1, 2);
    placement.shift_pitch = last_pitch;
    placement.steps[*shifted].shifts = 3;
    if (axes.rows) placement.steps[*axes.rows].shifts = row_step;
  }
  return placement;
}

std::optional<Placement> SampleKeys::place(const Request& request, c10::Device device) {
  if (!samples || request.distribution == &kNextKey) return std::nullopt;
  const std::optional<Reading> reading = read(request);
  if (const SampleOptions& options = samples->options; !request.has_batch_axis()) {
    if (samples->list.size() == 1 && options.may_be_augmentation && !options.shares_others) {
      TORCH_WARN(
          "pr.per_sample: a draw with no axes is the same for every id. For one sample's "
          "augmentation, write `with pr.use(pr.fold_in(key, id))`. If the draw is meant for a "
          "whole batch, pass others='shared'");
    }
    if (options.batch_label == 0) return std::nullopt;
  }
  const Unobserved unobserved;
  const Placement whole = place_by(reading, request, device);
  if (request.distribution == &kRandperm) return with_index_in_keys(whole, request);
  return keeps_strides(request) ? whole : placement_of(tables_of(whole, request), request);
}

SampleTables SampleKeys::tables(const Request& request, c10::Device device) {
  const Unobserved unobserved;
  const auto work_out = [&] {
    return tables_of(place_by(read(request), request, device), request);
  };
  if (Hinting::current().kind != AxisHint::kAttention || request.region) return work_out();
  const c10::Stream stream = current_stream_of(device);
  const std::tuple question(device.index(), stream.id(), real_shape(request).vec());
  if (const StateLock lock(this); attention_tables_.contains(question))
    return attention_tables_[question];
  const SampleTables answer = work_out();
  const StateLock lock(this);
  if (attention_tables_.size() >= 8) attention_tables_.clear();  // As when a sequence grows.
  return attention_tables_[question] = answer;
}

at::Tensor SampleKeys::stored_row_keys(int64_t rows, c10::Device device) const {
  const int64_t count = samples->shape.rows, each = count > 0 ? rows / count : 0;
  TORCH_CHECK_VALUE(each * count == rows && !samples->shape.length &&
                        samples->options.batch_axis != 1 &&
                        samples->options.repeats != SampleOptions::kDistinct,
                    "this program is from paddle_rng 0.2, and cannot follow this pr.per_sample "
                    "block in a draw of ",
                    rows, " rows. Export it again");
  const at::Tensor words = unseen_empty_on_cpu({rows, 2}, at::kLong);
  auto* const keys = static_cast<portable::Key*>(words.mutable_data_ptr());
  for (int64_t i = 0; i < rows; ++i)
    keys[i] = key_of_sample(key, samples->list[i / each].id, i % each);
  const Unobserved unobserved;
  return moved_to(device, words);
}

void SampleKeys::draw(const Job& job, uint64_t place) {
  Ticket ticket = {of_place(place)};
  if (const std::optional<Placement> placement = this->place(job.request, job.device)) {
    return run(Job(job, *placement), kPortable, ticket, Origin::kGiven);
  }
  run(job, kPortable, ticket, Origin::kGiven);
}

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
