// torch's multinomial in the portable stream. It picks the classes that ours does. But it stops the
// device at bad weights, goes on to classes of weight zero, and needs about twice torch's memory.
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include "core/multinomial/rows.h"
#include "torch/dispatch/sample.h"
#include "torch/dispatch/traced.h"
#include "torch/operators/multinomial.h"
#include "torch/private_api/internals.h"
#include "torch/registration.h"

namespace paddle_rng::ops {
namespace {

// How many rows to work on at a time, if each weight needs `working_bytes` meanwhile. It is empty
// for all of them. torch needs one copy of the weights, and a block gets the room of two.
std::optional<int64_t> rows_in_a_block(const at::Tensor& weights, int64_t working_bytes) {
  constexpr int64_t kFewestWeights = 1 << 23;  // In smaller blocks, the launches take the time.
  if (weights.dim() != 2 || weights.sym_numel().maybe_as_int().value_or(0) <= kFewestWeights) {
    return std::nullopt;
  }
  const int64_t rows = weights.sym_size(0).expect_int(), width = weights.sym_size(1).expect_int();
  const int64_t each = std::max(math::ceil_div(2 * weights.element_size() * rows, working_bytes),
                                math::ceil_div(kFewestWeights, width));
  return each < rows ? std::optional(each) : std::nullopt;
}

at::Tensor by_blocks(const at::Tensor& weights, int64_t each,
                     FunctionRef<at::Tensor(int64_t start, int64_t stop)> classes_of_rows) {
  std::vector<at::Tensor> blocks;
  for (int64_t start = 0; start < weights.sym_size(0); start += each) {
    blocks.push_back(classes_of_rows(start, start + each));
  }
  return at::cat(blocks);
}

// The greatest weight of each row, which keeps a last axis of size 1. It checks the weights.
at::Tensor greatest_weights_kernel(const at::Tensor& weights) {
  constexpr const char* kNeed = PADDLE_RNG_TORCHS_WEIGHTS;
  check_floating("weights", weights);
  check_has_classes(weights);
  const at::Tensor greatest = weights.amax(-1, /*keepdim=*/true).contiguous();
  if (weights.is_meta()) return greatest;
  const at::Tensor is_good =
      (weights.amin(-1, /*keepdim=*/true) >= 0) & (greatest > 0) & (greatest < INFINITY);
  if (weights.is_cpu()) {
    TORCH_CHECK_VALUE(is_good.all().item<bool>(), kNeed);
  } else {
    assert_on_device(is_good, kNeed);
  }
  return greatest;
}

at::Tensor search_rows(const at::Tensor& weights, const at::Tensor& greatest,
                       const at::Tensor& points) {
  const at::Tensor ends = weights.div(greatest.to(at::kDouble))
                              .mul_(portable::scale_of_weights(weights.size(-1)))
                              .to(at::kLong, false, false, at::MemoryFormat::Contiguous);
  return classes_at(ends.cumsum_(-1), points);
}

at::Tensor search_weights_kernel(const at::Tensor& weights, const at::Tensor& greatest,
                                 const at::Tensor& points) {
  if (weights.is_meta()) {
    return at::empty_symint(points.sym_sizes(), points.options().dtype(at::kLong));
  }
  check_has_classes(weights);
  const auto has_their_rows = [&](const at::Tensor& x) {
    return x.dim() == weights.dim() &&
           std::equal(x.sizes().begin(), x.sizes().end() - 1, weights.sizes().begin());
  };
  TORCH_CHECK_VALUE(has_their_rows(greatest) && greatest.size(-1) == 1 && has_their_rows(points),
                    "shapes ", greatest.sizes(), " and ", points.sizes(),
                    " do not fit the weights");
  const auto each = rows_in_a_block(weights, sizeof(double) + sizeof(int64_t));
  if (!each) return search_rows(weights, greatest, points);
  return by_blocks(weights, *each, [&](int64_t start, int64_t stop) {
    const auto cut = [&](const at::Tensor& all) { return all.slice(0, start, stop); };
    return search_rows(cut(weights), cut(greatest), cut(points));
  });
}

at::Tensor fastest(Request race, SourceOptions source, const c10::SymInt& count) {
  const at::Tensor speeds = sample(race, source);
  if (count.maybe_as_int() == 1) return speeds.argmax(-1, /*keepdim=*/true);
  return speeds.is_cpu() ? std::get<1>(speeds.topk_symint(count)) : fastest_classes(speeds, count);
}

// `request` is the draw of the noise.
at::Tensor torchs_classes(const at::Tensor& weights, const c10::SymInt& count, bool replaces,
                          Request& request, SourceOptions& source) {
  static const auto greatest_of = find_operator("_greatest_weights", greatest_weights_kernel);
  static const auto search = find_operator("_search_weights", search_weights_kernel);
  if (const auto classes =
          classes_at_once(weights, count, replaces, /*is_for_torch=*/true, request, source)) {
    return *classes;
  }
  const at::Tensor greatest = greatest_of.call(weights);
  if (replaces) return search.call(weights, greatest, sample(request, source));
  request.last = weights.sym_size(-1);
  request.tensors = {weights, greatest};
  const auto each = rows_in_a_block(weights, sizeof(double) + sizeof(int32_t));
  if (!each) return fastest(request, source, count);
  source.check();
  const SourceOptions keyed = take_key(request, weights.device(), source);
  return by_blocks(weights, *each, [&](int64_t start, int64_t stop) {
    request.region = {start, stop, 1};
    return fastest(request, keyed, count);
  });
}

}  // namespace

at::Tensor torch_multinomial(const at::Tensor& weights, const c10::SymInt& count, bool replaces,
                             SourceOptions& source) {
  static const Distribution& kRace = portable::distribution_named("torch_multinomial_race");
  Request request = request_like(weights, replaces ? kPoints : kRace);
  request.dtype = at::kDouble;
  if (replaces) request.shape.back() = count;
  request.tensors[0] = weights;
  move_to_host(request, source);
  const at::Tensor near = std::exchange(request.tensors[0], {});
  return moved_back(torchs_classes(near, count, replaces, request, source), source);
}

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_kernel(library, "_greatest_weights(Tensor weights) -> Tensor", greatest_weights_kernel);
  define_kernel(library,
                "_search_weights(Tensor weights, Tensor greatest, Tensor points) -> Tensor",
                search_weights_kernel);
}

}  // namespace paddle_rng::ops
