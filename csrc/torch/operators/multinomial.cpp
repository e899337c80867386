// multinomial in the portable stream: at once, or by noise and then torch's searchsorted or topk.
// Each step between is exact or one rounded division, so both ways and every device agree.
#include "torch/operators/multinomial.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/minimum.h>
#include <ATen/ops/searchsorted.h>
#include <c10/core/DeviceGuard.h>

#include "core/multinomial/rows.h"
#include "core/multinomial/ties.h"
#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/private_api/internals.h"
#include "torch/registration.h"
#include "torch/sources/stack.h"

namespace paddle_rng::ops {
namespace {

// The weights in float64, and scaled. A bad row becomes zeros.
at::Tensor scaled_weights_kernel(const at::Tensor& given, c10::SymInt needed) {
  check_floating("weights", given);
  check_has_classes(given);
  if (given.is_meta())
    return at::empty_symint(given.sym_sizes(), given.options().dtype(at::kDouble));
  const at::Tensor weights = given.to(at::kDouble).contiguous();
  const at::Tensor can_win = check_weights(weights, needed) & (weights > 0);
  const at::Tensor top = weights.amax(-1, /*keepdim=*/true);
  return weights.div(top)
      .mul_(portable::scale_of_weights(weights.size(-1)))
      .clamp_min_(portable::kLeastWeight)
      .masked_fill_(~can_win, 0);
}

at::Tensor portable_multinomial(const at::Tensor& given, const c10::SymInt& count, bool replaces,
                                Request& request, SourceOptions& source) {
  static const auto scaled = find_operator("_scaled_weights", scaled_weights_kernel);
  request.dtype = at::kDouble;
  if (replaces) {
    request.distribution = &kPoints;
    request.shape.back() = count;
  }
  if (const auto classes =
          classes_at_once(given, count, replaces, /*is_for_torch=*/false, request, source)) {
    return *classes;
  }
  const at::Tensor weights = scaled.call(given, replaces ? 1 : count.max(1));
  if (replaces) {
    const at::Tensor points = sample(request, source), ends = weights.to(at::kLong).cumsum(-1);
    return classes_at(ends, points).masked_fill(ends.narrow(-1, -1, 1) == 0, -1);
  }
  request.tensors[0] = weights;
  return fastest_classes(sample(request, source), count);
}

at::Tensor multinomial(Call& call) {
  const c10::SymInt count = call.own[0]->toSymInt();
  const bool replaces = call.own[1]->toBool();
  Request& request = call.request;
  const at::Tensor given = request.tensors[0];
  call.take_rows_of("weights", given);
  check_has_classes(given);
  TORCH_CHECK_VALUE(holds(count.sym_ge(0)), "num_samples must not be negative, got ", count);
  TORCH_CHECK_VALUE(replaces || holds(count.sym_le(given.sym_size(-1))),
                    "without replacement, num_samples must be at most ", given.sym_size(-1),
                    ", got ", count);
  call.source.check();
  c10::SymDimVector shape(given.sym_sizes());
  shape.back() = count;
  if (call.out) prepare_out(*call.out, shape, at::kLong, given.device());
  move_to_host(request, call.source);
  const at::Tensor weights = std::exchange(request.tensors[0], {}).detach();
  const auto draw =
      call.source.choice().stream == Stream::kPortable ? portable_multinomial : paddle_multinomial;
  return deliver(moved_back(draw(weights, count, replaces, request, call.source), call.source),
                 call.out);
}

}  // namespace

at::Tensor fastest_classes(const at::Tensor& speeds, const c10::SymInt& count) {
  if (!kWithCuda || !speeds.is_cuda() || !is_plain(speeds)) {
    const auto [greatest, classes] = speeds.topk_symint(count);
    return classes.masked_fill(greatest < 0, -1);
  }
  namespace kernels = portable::multinomial;
  const c10::DeviceGuard guard(speeds.device());
  const at::Tensor dense = speeds.contiguous();
  const int64_t classes = speeds.size(-1), samples = count.expect_int();
  const int64_t wanted = std::min(classes, samples + kernels::spare_candidates(classes));
  const auto [halves, choices] = dense.view(at::kInt).slice(-1, 1, {}, 2).contiguous().topk(wanted);
  const at::Tensor output =
      at::empty_like(choices.narrow(-1, 0, samples), at::MemoryFormat::Contiguous);
  if constexpr (kWithCuda) {
    kernels::settle_ties_on_cuda({dense.numel() / classes, classes, wanted, samples,
                                  dense.const_data_ptr<double>(), halves.const_data_ptr<int32_t>(),
                                  choices.const_data_ptr<int64_t>(),
                                  output.mutable_data_ptr<int64_t>()});
  }
  return output;
}

std::optional<at::Tensor> classes_at_once(const at::Tensor& weights, const c10::SymInt& count,
                                          bool replaces, bool is_for_torch, const Request& noise,
                                          SourceOptions& source) {
  static const Distribution& kClasses = portable::distribution_named("multinomial_classes");
  const int64_t samples = count.maybe_as_int().value_or(0);
  // A traced draw takes its key before the CPU could refuse the weights.
  const bool is_faster = weights.is_cpu()
                             ? replaces && is_plain(noise, source) && !is_traced(weights)
                             : has_kernels(weights.device()) &&
                                   (replaces || samples <= portable::multinomial::kMostLeaders);
  // The kernel has one key for each row, and here each sample would need its own.
  const bool is_row_of_samples =
      replaces && weights.dim() == 1 && source.names_no_source() && stack::is_per_sample();
  if (!is_faster || samples == 0 || is_row_of_samples) return std::nullopt;
  Request request = {&kClasses,    noise.shape,
                     at::kLong,    weights.device(),
                     noise.region, {0, double(samples), double(replaces), double(is_for_torch)}};
  if (!replaces) {  // The samples stand in the places of each row's first classes.
    c10::SymDimVector& region = request.region ? *request.region : request.region.emplace();
    while (std::ssize(region) < 3 * weights.dim()) region.append({0, INT64_MAX, 1});
    region.end()[-2] = samples;
  }
  c10::SymDimVector shape(weights.sym_sizes());
  shape.insert(shape.end() - 1, samples);
  request.tensors[0] = weights.unsqueeze(-2).expand_symint(shape);
  const RecordedAs steps(noise);
  return sample(request, source);
}

void check_has_classes(const at::Tensor& weights) {
  TORCH_CHECK_VALUE(weights.dim() > 0 && holds(weights.sym_size(-1).sym_gt(0)),
                    "weights must have something to choose from, got shape ", weights.sym_sizes());
}

at::Tensor classes_at(const at::Tensor& ends, const at::Tensor& points) {
  const at::Tensor total = ends.narrow(-1, -1, 1);
  const at::Tensor places = at::minimum((points * total.to(at::kDouble)).to(at::kLong), total - 1);
  return at::searchsorted(ends, places, /*out_int32=*/false, /*right=*/true);
}

at::Tensor check_weights(const at::Tensor& weights, const c10::SymInt& needed) {
  check_has_classes(weights);
  const at::Tensor is_good =
      (weights.amin(-1, /*keepdim=*/true) >= 0) & (weights.amax(-1, /*keepdim=*/true) < INFINITY);
  if (weights.is_cpu() && weights.numel() > 0) {
    TORCH_CHECK_VALUE(
        is_good.all().item<bool>(), "weights must be finite and not negative, got ",
        weights.masked_select(~((weights >= 0) & (weights < INFINITY)))[0].item<double>());
    const int64_t fewest = (weights > 0).sum(-1).min().item<int64_t>();
    TORCH_CHECK_VALUE(fewest >= needed, "a row of weights has ", fewest,
                      " positive ones, but needs ", needed);
  }
  return is_good;
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_kernel(library, "_scaled_weights(Tensor weights, SymInt needed) -> Tensor",
                scaled_weights_kernel);
  define_sampler(
      library, "multinomial", portable::distribution_named("multinomial_race"),
      "Tensor weights, SymInt num_samples, bool replacement=False, Tensor? out=None, " + kFullShape,
      multinomial);
}

}  // namespace paddle_rng::ops
