// Taking a draw's key from its source, so that the draw itself is pure.

#include <ATen/ops/bitwise_xor.h>
#include <ATen/ops/empty.h>

#include "torch/checks.h"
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
                              const std::optional<at::Tensor>& /*after*/) {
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
                            const std::optional<at::Tensor>& /*after*/) {
  if (like.is_meta()) return take_keys(like.device(), count, room, {});
  const SourcePtr source = stack::top();
  TORCH_CHECK(per_sample == (source->role == Source::kPerSample), kTracedOutside);
  // Only a graph that is captured by hand gets here under capture.
  if (is_capturing(like.device())) return take_keys(like.device(), count, room, {});
  const c10::Device device = source->device();
  return take_keys(device, count, room, {.destination = like.device()})
      .to(like.device(), at::kLong, /*non_blocking=*/device.is_cpu());
}

at::Tensor row_keys_kernel(const at::Tensor& like, c10::SymInt rows,
                           const std::optional<at::Tensor>& /*after*/) {
  check_strided("like", like);
  TORCH_CHECK_VALUE(holds(rows.sym_ge(0)), "rows must not be negative, got ", rows);
  if (like.is_meta()) return at::empty_symint({rows, 2}, like.options().dtype(at::kLong));
  const SourcePtr source = stack::top();
  TORCH_CHECK(source->role == Source::kPerSample, kTracedOutside);
  check_not_capturing(like.device(), kKeysComeFromHost);
  // The block may have been seeded anew since a checkpoint's forward pass.
  const std::shared_ptr<SampleKeys> replayed = tape::last_replayed_samples();
  // A copy, since a compiled graph may reuse the memory of an operator's result.
  return (replayed ? replayed : source->snapshot().samples)
      ->of_rows(rows.expect_int(), like.device())
      .clone();
}

}  // namespace

at::Tensor take_key(const Request& request, c10::Device device, const SourceOptions& source) {
  static const auto row_keys = find_operator("_row_keys", row_keys_kernel);
  const bool is_batch = source.names_no_source() && request.has_batch_axis();
  const bool is_by_rows = is_batch && stack::is_per_sample();
  const Request key = key_request(device, /*is_for_a_batch=*/is_batch && !is_by_rows);
  SourceOptions keyed = {.key = draw_values(key, key.shape, source)};
  if (is_by_rows) {
    const at::Tensor like = empty_on(device, at::kLong);
    keyed.key = at::bitwise_xor(row_keys.call(like, request.shape[0], std::nullopt), *keyed.key);
    fit_keys(request, keyed);
  }
  return *keyed.key;
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const auto keys_schema = [](const char* name, const char* source) {
    return c10::str(name, "(Tensor like, int count, int room, ", source, ") -> Tensor");
  };
  define_kernel(library, keys_schema("_global_keys", "Tensor? after"), global_keys_kernel,
                Effect::kHidden);
  define_kernel(library, keys_schema("_state_keys", "Tensor(a!) state"), state_keys_kernel,
                Effect::kInSchema);
  define_kernel(library, keys_schema("_host_keys", "bool per_sample, Tensor? after"),
                host_keys_kernel, Effect::kOnHost);
  define_kernel(library, "_row_keys(Tensor like, SymInt rows, Tensor? after) -> Tensor",
                row_keys_kernel, Effect::kOnHost);
}

}  // namespace paddle_rng::ops
