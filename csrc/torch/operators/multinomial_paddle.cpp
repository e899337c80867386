// multinomial in Paddle's streams. On the CPU Paddle searches the running sums of the weights. On
// the GPU it does so with replacement, and otherwise races exponentials.
#include <ATen/Dispatch.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/searchsorted.h>

#include "core/launch/cpu/float_mode.h"
#include "core/paddle/cpu/multinomial.h"
#include "core/paddle/samplers.h"
#include "torch/dispatch/sample.h"
#include "torch/operators/multinomial.h"
#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

using paddle::kUsePortable;

// A row's samples take whole blocks of this many threads, and a grid has at most so many rows.
constexpr int64_t kBlock = 128, kMostRows = 65535;

// The rest of a traced multinomial suits one of Paddle's streams. So this operator stores that
// stream, and refuses to run if the global source has another.
at::Tensor paddle_weights_kernel(const at::Tensor& weights, c10::SymInt needed,
                                 std::optional<std::string_view> global_stream) {
  check_floating("weights", weights);
  if (weights.is_meta()) return at::empty_symint(weights.sym_sizes(), weights.options());
  const Request any = {&portable::distribution_named("paddle_points")};
  const std::string_view in_force = name_of(SourceOptions().choice().on(weights.device(), any));
  TORCH_CHECK(global_stream.value_or(in_force) == in_force, "this multinomial was traced under ",
              *global_stream, ", but the stream in force is ", in_force, ": trace it again");
  return weights.masked_fill(~check_weights(weights, needed), 0).contiguous();
}

at::Tensor search_as_cpu(const at::Tensor& weights, const at::Tensor& given_points, bool replaces) {
  check_not_capturing(weights.device(), "paddle_cpu's multinomial searches on the host");
  const at::Tensor ends = weights.to(at::kCPU, weights.scalar_type(), false, /*copy=*/true,
                                     at::MemoryFormat::Contiguous);
  const at::Tensor points = given_points.cpu().contiguous();
  const at::Tensor classes = at::empty(points.sizes(), at::kLong);
  const size_t width = ends.size(1), count = points.size(1);
  const cpu::StandardFloatMode mode;
  AT_DISPATCH_FLOATING_TYPES(ends.scalar_type(), "multinomial", [&] {
    for (int64_t row = 0; row < ends.size(0); ++row) {
      paddle::cpu_stream::choose_classes<scalar_t>(
          {ends.data_ptr<scalar_t>() + row * width, width},
          {points.data_ptr<scalar_t>() + row * count, count}, replaces,
          classes.data_ptr<int64_t>() + row * count);
    }
  });
  return classes.to(weights.device());
}

// The order of Paddle's additions is not known, so these sums are rounded only once.
at::Tensor search_as_gpu(const at::Tensor& weights, const at::Tensor& points) {
  const at::ScalarType dtype = weights.scalar_type();
  const at::Tensor shares = weights / weights.sum(1, /*keepdim=*/true, at::kDouble).to(dtype);
  const at::Tensor ends = shares.cumsum(1, at::kDouble).to(dtype);
  const at::Tensor found = at::searchsorted(ends, points.to(dtype).contiguous());
  // A class of weight zero gives way to the nearest positive one on its left.
  const at::Tensor stand_ins =
      std::get<0>((at::arange(weights.size(1), found.options()) * (weights > 0)).cummax(1));
  return stand_ins.gather(1, found.clamp_max(weights.size(1) - 1));
}

at::Tensor race(const at::Tensor& weights, const at::Tensor& times, int64_t count) {
  const at::Tensor speeds = weights / times;
  if (count == 1) return speeds.argmax(1, /*keepdim=*/true);
  return speeds.argsort(/*stable=*/true, 1, /*descending=*/true).narrow(1, 0, count);
}

// One operator, so that no compiler rounds it differently.
at::Tensor paddle_classes_kernel(const at::Tensor& weights, const at::Tensor& noise,
                                 c10::SymInt count, bool replaces, bool as_gpu) {
  const bool races = as_gpu && !replaces;
  TORCH_CHECK_VALUE(weights.dim() == 2 && holds(weights.sym_size(1).sym_gt(0)) && noise.dim() == 2,
                    "weights and noise must be rows, got ", weights.sym_sizes(), " and ",
                    noise.sym_sizes());
  const c10::SymDimVector shape = {weights.sym_size(0), count};
  if (weights.is_meta()) return at::empty_symint(shape, weights.options().dtype(at::kLong));
  TORCH_CHECK_VALUE(noise.sym_sizes() == (races ? weights.sym_sizes() : c10::SymIntArrayRef(shape)),
                    "noise of shape ", noise.sizes(), " does not fit the weights");
  const at::Tensor classes = races    ? race(weights, noise, count.expect_int())
                             : as_gpu ? search_as_gpu(weights, noise)
                                      : search_as_cpu(weights, noise.clamp(0, 1), replaces);
  const at::Tensor positive = (weights > 0).sum(1, /*keepdim=*/true);
  return classes.masked_fill(positive < (replaces ? 1 : count.expect_int()), -1).contiguous();
}

}  // namespace

at::Tensor paddle_multinomial(const at::Tensor& given, const c10::SymInt& count, bool replaces,
                              Request& request, SourceOptions& source) {
  static const auto checked = find_operator("_paddle_weights", paddle_weights_kernel);
  static const auto classes_of = find_operator("_paddle_classes", paddle_classes_kernel);
  static const Distribution& kPoints = portable::distribution_named("paddle_points");
  static const Distribution& kExponential = portable::distribution_named("exponential");
  const Stream stream = source.choice().on(source.destination.value_or(given.device()), request);
  const bool as_gpu = is_paddle_on_a_card(stream), races = as_gpu && !replaces;
  c10::SymDimVector shape(given.sym_sizes());
  const c10::SymInt rows =
      std::accumulate(shape.begin(), shape.end() - 1, c10::SymInt(1), std::multiplies());
  TORCH_CHECK_VALUE(!request.region, "region needs the portable stream");
  TORCH_CHECK_VALUE(races || given.element_size() >= 4, name_of(stream),
                    " has no such multinomial in ", name_of(given.scalar_type()), kUsePortable);
  TORCH_CHECK_VALUE(races || !as_gpu || holds(rows.sym_le(kMostRows)), "with replacement, ",
                    name_of(stream), "'s multinomial takes at most ", kMostRows, " rows, got ",
                    rows, kUsePortable);
  const bool may_change_stream = source.names_no_source() && !is_plain(given);
  const at::Tensor weights =
      checked.call(given.reshape_symint({rows, shape.back()}), replaces ? 1 : count.max(1),
                   may_change_stream ? std::optional(name_of(stream)) : std::nullopt);

  Request noise = {&kPoints, {rows, count}, given.scalar_type(), given.device(), {}, {0, 1}};
  if (races) {
    noise = {&kExponential, {rows, shape.back()}, given.scalar_type(), given.device(), {}, {1}};
  } else if (as_gpu) {
    noise.shape = {rows, (count + (kBlock - 1)) / kBlock * kBlock, 4};
    noise.dtype = at::kFloat;
  }
  at::Tensor drawn = sample(noise, source);
  if (as_gpu && replaces) drawn = drawn.select(2, 0).narrow_symint(1, 0, count);
  shape.back() = count;
  return classes_of.call(weights, drawn, count, replaces, as_gpu).view_symint(shape);
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_kernel(library,
                "_paddle_weights(Tensor weights, SymInt needed, str? global_stream) -> Tensor",
                paddle_weights_kernel);
  define_kernel(library,
                "_paddle_classes(Tensor weights, Tensor noise, SymInt count, bool replacement, "
                "bool as_gpu) -> Tensor",
                paddle_classes_kernel);
}

}  // namespace paddle_rng::ops
