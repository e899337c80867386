// Taking a draw's key from its source, so that the draw itself is pure.

#include <ATen/ops/empty.h>

#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/registration.h"
#include "torch/sources/sample_keys.h"
#include "torch/sources/stack.h"
#include "torch/sources/tape.h"

namespace paddle_rng::ops {
namespace {

// A tape and pr.record_draws need each key as a draw of its own.
bool gives_keys_at_once(const SourceOptions& source, c10::Device device) {
  const bool is_watched = tape::is_recording() || tape::is_replaying() || observer;
  return !is_watched && source.resolve(device)->counts_calls();
}

// The source's next `count` keys, for the draws of a compiled graph. The result has `room` for
// more, because the count grows while the graph is traced.
at::Tensor take_keys(c10::Device device, int64_t count, int64_t room, const SourceOptions& source) {
  TORCH_CHECK_VALUE(count >= 0 && count <= room, "no room for ", count, " keys in ", room);
  const at::Tensor keys = at::empty({room, 2}, at::TensorOptions(device).dtype(at::kLong));
  if (device.is_meta() || count == 0) return keys;
  Request request = key_request(device);
  if (gives_keys_at_once(source, device)) {
    request.shape = {count, 2};
    draw_into(keys.narrow(0, 0, count), request, source);
  } else {
    for (int64_t i = 0; i < count; ++i) draw_into(keys[i], request, source);
  }
  return keys;
}

at::Tensor global_keys_kernel(const at::Tensor& like, int64_t count, int64_t room,
                              MaybeTensor /*after*/) {
  TORCH_CHECK(like.is_meta() || !stack::is_per_sample(), kTracedOutside);
  return take_keys(like.device(), count, room, {});
}

at::Tensor state_keys_kernel(const at::Tensor& like, int64_t count, int64_t room,
                             const at::Tensor& state) {
  const SourceOptions source = {.stream = "portable", .state = state, .trusts_state = true};
  source.check();
  return take_keys(like.device(), count, room, source);
}

// For a source that a CUDA graph would not see move. This operator stays outside such graphs, and
// one copy brings its keys to the device.
at::Tensor host_keys_kernel(const at::Tensor& like, int64_t count, int64_t room, bool per_sample,
                            MaybeTensor /*after*/) {
  if (like.is_meta()) return take_keys(like.device(), count, room, {});
  const SourcePtr source = stack::top();
  TORCH_CHECK(per_sample == (source->role == Source::kPerSample), kTracedOutside);
  // Only a graph that is captured by hand gets here under capture.
  if (is_capturing(like.device())) return take_keys(like.device(), count, room, {});
  const c10::Device device = source->device();
  return take_keys(device, count, room, {.destination = like.device()})
      .to(like.device(), at::kLong, /*non_blocking=*/device.is_cpu());
}

// What a graph needs of pr.per_sample for a draw of this shape: one of its SampleTables. The rows
// vary along the first `axes` axes. With 0 there, it gives the shifts of attention's keys.
at::Tensor sample_table_kernel(const at::Tensor& like, c10::SymIntArrayRef shape,
                               at::OptionalSymIntArrayRef region, int64_t axes, int64_t hint,
                               MaybeTensor offsets, int64_t ragged_axis, MaybeTensor /*after*/) {
  const Request request = stored_request(like, "uniform", shape, region, {}, 0, 0);
  c10::SymDimVector sizes = request.output_shape();
  TORCH_CHECK_VALUE(axes >= 0 && std::max<int64_t>(axes, 1) < std::ssize(sizes), "a draw of shape ",
                    shape, " has no table over ", axes, " axes");
  std::fill(sizes.begin() + std::max<int64_t>(axes, 1), sizes.end() - (axes == 0), 1);
  if (axes > 0) sizes.push_back(3);
  // It is a copy, since a compiled graph may reuse the memory of an operator's result.
  const at::Tensor table = at::empty_symint(sizes, like.options().dtype(at::kLong));
  if (like.is_meta()) return table;
  check_not_capturing(like.device(), kKeysComeFromHost);
  const Hinting hinting(stored_hint(hint, offsets, ragged_axis));
  const auto [rows, shifts] = sample_keys_in_force()->tables(request, like.device());
  if (axes > 0) return table.copy_(rows);
  return shifts.defined() ? table.copy_(shifts) : table.zero_();
}

// Only programs that release 0.2 exported call _row_keys.
at::Tensor row_keys_kernel(const at::Tensor& like, c10::SymInt rows, MaybeTensor /*after*/) {
  check_strided("like", like);
  TORCH_CHECK_VALUE(holds(rows.sym_ge(0)), "rows must not be negative, got ", rows);
  if (like.is_meta()) return at::empty_symint({rows, 2}, like.options().dtype(at::kLong));
  check_not_capturing(like.device(), kKeysComeFromHost);
  return sample_keys_in_force()->stored_row_keys(rows.expect_int(), like.device());
}

}  // namespace

SourceOptions take_key(const Request& request, c10::Device device, const SourceOptions& source) {
  const bool is_for_samples = source.names_no_source() && stack::is_per_sample();
  const bool is_for_a_batch =
      source.names_no_source() && request.has_batch_axis() && !is_for_samples;
  // A draw that the block refuses must not move it.
  if (is_for_samples && is_plain(request, source)) sample_keys_in_force()->read(request);
  const Request key = key_request(device, is_for_a_batch);
  return {.key = draw_values(key, key.shape, source), .is_for_samples = is_for_samples};
}

SampleTables attention_tables(const Request& weights) {
  static const auto op = find_operator("_sample_table", sample_table_kernel);
  const std::shared_ptr<SampleKeys> keys = sample_keys_in_force();
  if (!is_traced()) return keys->tables(weights, *weights.device);
  const auto table = [&](int axes) {
    return op.call(empty_on(*weights.device, at::kLong), weights.shape, std::nullopt, axes,
                   AxisHint::kAttention, std::nullopt, 0, std::nullopt);
  };
  return keys->samples->shape.length ? SampleTables{table(3), table(0)} : SampleTables{table(1)};
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const auto keys_schema = [](const char* name, const char* source) {
    return c10::str(name, "(Tensor like, int count, int room, ", source, ") -> Tensor");
  };
  define_kernel(library, keys_schema("_global_keys", "Tensor? after"), global_keys_kernel,
                Effect::kHidden);
  define_kernel(library, keys_schema("_state_keys", "Tensor(a!) state"), state_keys_kernel);
  define_kernel(library, keys_schema("_host_keys", "bool per_sample, Tensor? after"),
                host_keys_kernel, Effect::kOnHost);
  define_kernel(library,
                c10::str("_sample_table(Tensor like, SymInt[] shape, SymInt[]? region, int axes, ",
                         kHintSchema, ", Tensor? after) -> Tensor"),
                sample_table_kernel, Effect::kOnHost);
  define_kernel(library, "_row_keys(Tensor like, SymInt rows, Tensor? after) -> Tensor",
                row_keys_kernel, Effect::kOnHost);
}

}  // namespace paddle_rng::ops
