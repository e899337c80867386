#include "ops/core/request.h"

#include "ops/core/checks.h"

namespace paddle_rng::ops {
namespace {

constexpr std::array kDistributionNames = {
    "randint",   "randperm",   "gaussian", "uniform", "truncated_normal", "exponential",
    "bernoulli", "bernoulli_", "poisson",  "dropout", "dropout_mask",     "key"};
static_assert(kDistributionNames.size() == int(Distribution::kKey) + 1);

struct Slice {
  c10::SymInt start, count, step;
};

Slice slice_of(const Request& request, size_t axis) {
  const c10::SymInt& size = request.shape[axis];
  if (!request.region || 3 * axis >= request.region->size()) return {0, size, 1};
  const auto given = request.region->slice(3 * axis, 3);
  TORCH_CHECK_VALUE(given[2] > 0, "region needs positive steps, got ", given[2], " on axis ", axis);
  const auto clamped = [&](const c10::SymInt& index) {
    if (index.maybe_as_int() == INT64_MAX) return size;
    return index < 0 ? (index + size).max(0) : index.min(size);
  };
  const c10::SymInt start = clamped(given[0]), stop = clamped(given[1]);
  return {start, stop > start ? (stop - start - 1) / given[2] + 1 : 0, given[2]};
}

// A zero counts as one, as it does in strides. A symbolic size is checked when the graph runs.
bool overflows(c10::SymIntArrayRef shape, int64_t product) {
  return std::ranges::any_of(shape, [&](const c10::SymInt& size) {
    return __builtin_mul_overflow(product, std::max<int64_t>(1, size.maybe_as_int().value_or(1)),
                                  &product);
  });
}

}  // namespace

c10::SymDimVector Request::output_shape() const {
  for (const c10::SymInt& size : shape) {
    TORCH_CHECK_VALUE(holds(size.sym_ge(0)), "shape must have no negative size, got ", shape);
  }
  TORCH_CHECK_VALUE(!overflows(shape, 1), "shape ", shape, " overflows a 64-bit count");
  c10::SymDimVector output(shape);
  if (region) {
    TORCH_CHECK_VALUE(region->size() % 3 == 0,
                      "region must hold a start, a stop and a step for each axis, got ", *region);
    TORCH_CHECK_VALUE(region->size() / 3 <= shape.size(), "region has ", region->size() / 3,
                      " slices, which is too many for shape ", shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) output[axis] = slice_of(*this, axis).count;
  }
  TORCH_CHECK_VALUE(!overflows(output, c10::elementSize(dtype)), "shape ",
                    c10::SymIntArrayRef(output), " overflows a 64-bit count of bytes");
  return output;
}

Draw Request::draw() const {
  Draw plain;
  plain.distribution = distribution;
  plain.parameters = parameters;
  plain.low = low.expect_int();
  plain.last = last.expect_int();
  plain.has_region = region.has_value();
  plain.arrays = {dtype, 0, nullptr};
  return plain;
}

Region Request::runs() const {
  Region runs;
  runs.run_length = 1;
  int64_t pitch = 1;
  for (size_t axis = shape.size(); axis-- > 0; pitch *= shape[axis].expect_int()) {
    const Slice slice = slice_of(*this, axis);
    const int64_t count = slice.count.expect_int();
    if (count == 0) return {};
    runs.first += slice.start.expect_int() * pitch;
    if (count == 1) continue;
    const int64_t stride = slice.step.expect_int() * pitch;
    if (runs.axes == 0 && stride == runs.run_length) {
      runs.run_length *= count;
    } else {
      TORCH_CHECK_VALUE(runs.axes < Region::kMaxAxes, "region may cut at most ", Region::kMaxAxes,
                        " axes, got ", *region);
      runs.size[runs.axes] = count;
      runs.stride[runs.axes++] = stride;
    }
  }
  return runs;
}

Request request_like(Distribution distribution, const at::Tensor& x,
                     at::OptionalSymIntArrayRef full_shape, at::OptionalSymIntArrayRef region) {
  check_floating("x", x);
  TORCH_CHECK_VALUE(full_shape || !region,
                    "region needs full_shape, the shape of the whole tensor");
  const Request request = {.distribution = distribution,
                           .shape = full_shape.value_or(x.sym_sizes()),
                           .dtype = x.scalar_type(),
                           .device = x.device(),
                           .region = region};
  if (full_shape) {
    const c10::SymDimVector part = request.output_shape();
    TORCH_CHECK_VALUE(x.sym_sizes().equals(part), "x has shape ", x.sym_sizes(),
                      ", but region and full_shape select ", c10::SymIntArrayRef(part));
  }
  return request;
}

const char* name_of(Distribution distribution) { return kDistributionNames[int(distribution)]; }

Distribution distribution_named(std::string_view name) {
  const auto found = std::ranges::find(kDistributionNames, name);
  TORCH_CHECK_VALUE(found != kDistributionNames.end(), "unknown distribution '", name, "'");
  return Distribution(found - kDistributionNames.begin());
}

}  // namespace paddle_rng::ops
