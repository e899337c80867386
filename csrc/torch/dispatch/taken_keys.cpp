#include "torch/dispatch/taken_keys.h"

#include <ATen/ops/bitwise_xor.h>
#include <ATen/ops/empty.h>

#include "torch/checks.h"
#include "torch/dispatch/eager.h"
#include "torch/dispatch/operands.h"
#include "torch/dispatch/registration.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/sources/global_generator.h"
#include "torch/sources/observer.h"
#include "torch/sources/tape.h"

namespace paddle_rng::ops {
namespace {

// A source that counts its calls can give many keys at once. A tape or a record wants each apart.
bool gives_keys_at_once(const Source& source, c10::Device device) {
  if (tape::is_recording() || tape::is_replaying() || observer::is_set()) return false;
  if (source.state) return true;
  return !is_beyond_cuda_graphs() && (global::choice() || (kWithCuda && device.is_cuda()));
}

// The source's next `count` keys, for the draws of a compiled graph. The result has `room` for
// more, because the count grows while the graph is traced.
at::Tensor take_keys(c10::Device device, int64_t count, int64_t room, const Source& source) {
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
  TORCH_CHECK(like.is_meta() || !scope::is_per_sample(), kTracedOutside);
  return take_keys(like.device(), count, room, {});
}

at::Tensor state_keys_kernel(const at::Tensor& like, int64_t count, int64_t room,
                             const at::Tensor& state) {
  const Source source = {.stream = "portable", .state = state, .is_traced = true};
  source.check();
  return take_keys(like.device(), count, room, source);
}

// For a global source that is beyond CUDA graphs. One copy brings the keys to the device.
at::Tensor host_keys_kernel(const at::Tensor& like, int64_t count, int64_t room, bool per_sample,
                            const std::optional<at::Tensor>& /*after*/) {
  if (like.is_meta()) return take_keys(like.device(), count, room, {});
  TORCH_CHECK(per_sample == scope::is_per_sample(), kTracedOutside);
  check_not_capturing(like.device(), kKeysComeFromHost);
  const Scope* scope = scope::current();
  const c10::Device device = scope && scope->generator ? *scope->generator->device() : at::kCPU;
  return take_keys(device, count, room, {})
      .to(like.device(), at::kLong, /*non_blocking=*/device.is_cpu());
}

at::Tensor row_keys_kernel(const at::Tensor& like, c10::SymInt rows,
                           const std::optional<at::Tensor>& /*after*/) {
  check_strided("like", like);
  TORCH_CHECK_VALUE(holds(rows.sym_ge(0)), "rows must not be negative, got ", rows);
  if (like.is_meta()) return at::empty_symint({rows, 2}, like.options().dtype(at::kLong));
  TORCH_CHECK(scope::is_per_sample(), kTracedOutside);
  check_not_capturing(like.device(), kKeysComeFromHost);
  // A compiled graph may write over what an operator gives it.
  return scope::current()->samples->of_rows(rows.expect_int(), like.device()).clone();
}

// What a compiled graph has in the place of a stateful draw, whose first arguments these are. With
// no key it takes the global source's.
at::Tensor draw_by_key(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> parameters, c10::SymInt low, c10::SymInt last,
                       const std::optional<at::Tensor>& key) {
  Request request = stored_request(like, distribution, shape, region, parameters, low, last);
  if (request.distribution->reads_input()) request.tensors[0] = like;
  return draw_traced(request, like.device(),
                     {.key = key ? *key : take_key(request, like.device(), {})});
}

}  // namespace

at::Tensor take_key(const Request& request, c10::Device device, const Source& source) {
  static const auto row_keys = find_operator("_row_keys", row_keys_kernel);
  const bool is_batch = source.is_global() && request.has_batch_axis();
  Request key = key_request(device);
  key.last = is_batch && !scope::is_per_sample();
  Source keyed = {.key = draw_values(key, key.shape, source)};
  if (is_batch && scope::is_per_sample()) {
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
  define_composite(library, c10::str("_draw_by_key", kRequestSchema, ", Tensor? key) -> Tensor"),
                   draw_by_key, Effect::kHidden);
}

}  // namespace paddle_rng::ops
