#include "torch/dispatch/taken_keys.h"

#include <ATen/ops/bitwise_xor.h>
#include <ATen/ops/empty.h>

#include "torch/checks.h"
#include "torch/dispatch/eager.h"
#include "torch/dispatch/operands.h"
#include "torch/dispatch/registration.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/sources/scope.h"

namespace paddle_rng::ops {
namespace {

// The global source's next `count` keys, for all the draws of a compiled graph. The result has
// `room` for more, because the count grows while the graph is traced.
at::Tensor take_keys_kernel(const at::Tensor& like, int64_t count, int64_t room, bool per_sample,
                            const std::optional<at::Tensor>& /*after*/) {
  check_strided("like", like);
  TORCH_CHECK_VALUE(count >= 0 && count <= room, "no room for ", count, " keys in ", room);
  const auto options = like.options().dtype(at::kLong);
  if (like.is_meta()) return at::empty({room, 2}, options);
  TORCH_CHECK(per_sample == scope::is_per_sample(), kTracedOutside);
  check_not_capturing(like.device(), kKeysComeFromHost);
  const Scope* scope = scope::current();
  const c10::Device device = scope && scope->generator ? *scope->generator->device() : at::kCPU;
  const at::Tensor keys = at::empty({room, 2}, options.device(device)).zero_();
  for (int64_t i = 0; i < count; ++i) draw_into(keys[i], key_request(device), {});
  return keys.to(options, /*non_blocking=*/keys.is_cpu());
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

// What a compiled graph has in the place of _draw_global, whose arguments these are.
at::Tensor draw_by_key(const at::Tensor& like, std::string_view distribution,
                       c10::SymIntArrayRef shape, at::OptionalSymIntArrayRef region,
                       c10::ArrayRef<double> parameters, c10::SymInt low, c10::SymInt last) {
  Request request = stored_request(like, distribution, shape, region, parameters, low, last);
  if (request.distribution->reads_input()) request.tensors[0] = like;
  return draw_traced(request, like.device(), {.key = take_key(request, like.device(), {})});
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
  define_kernel(
      library,
      "_take_keys(Tensor like, int count, int room, bool per_sample, Tensor? after) -> Tensor",
      take_keys_kernel, Effect::kOnHost);
  define_kernel(library, "_row_keys(Tensor like, SymInt rows, Tensor? after) -> Tensor",
                row_keys_kernel, Effect::kOnHost);
  define_composite(library, c10::str("_draw_by_key", kRequestSchema, ") -> Tensor"), draw_by_key,
                   Effect::kHidden);
}

}  // namespace paddle_rng::ops
