#include "torch/request.h"

namespace paddle_rng::ops {
namespace {

// A size of 0 counts as 1, as in strides. A symbolic size is checked when the graph runs.
bool overflows(c10::SymIntArrayRef shape, int64_t product) {
  return std::ranges::any_of(shape, [&](const c10::SymInt& size) {
    return __builtin_mul_overflow(product, std::max<int64_t>(1, size.maybe_as_int().value_or(1)),
                                  &product);
  });
}

void check_range(const Request& request) {
  const c10::SymInt &low = request.low, &last = request.last;
  const bool has_low = !request.tensors[0].defined(), has_last = !request.tensors[1].defined();
  TORCH_CHECK_VALUE(!has_low || !has_last || holds(low.sym_le(last)), "no integer lies from ", low,
                    " to ", last);
  if (request.dtype == at::kLong) return;
  const DtypeTraits traits = traits_of(*core_dtype(request.dtype));
  TORCH_CHECK_VALUE(!has_low || holds(low.sym_ge(traits.least)), "dtype ", traits.name,
                    " cannot hold every integer from low=", low);
  TORCH_CHECK_VALUE(!has_last || holds(last.sym_le(traits.greatest)), "dtype ", traits.name,
                    " cannot hold every integer below high=", last == INT64_MAX ? last : last + 1);
}

void check_permutation(const Request& request) {
  const c10::SymIntArrayRef shape = request.shape;
  TORCH_CHECK_VALUE(!shape.empty() && holds(shape.back().sym_ge(0)) &&
                        holds(request.last.sym_eq(shape.back() - 1)),
                    "shape ", shape, " holds no permutation of 0 to ", request.last);
  const DtypeTraits traits = traits_of(*core_dtype(request.dtype));
  TORCH_CHECK_VALUE(request.dtype == at::kLong || holds(request.last.sym_le(traits.greatest)),
                    "dtype ", traits.name, " cannot hold n - 1 exactly, got n=", shape.back());
}

void check_scalars(const Request& request, void (*check)(const portable::Refusal&)) {
  unsigned tensors = 0;
  for (int i = 0; i < kMaxParameters; ++i) tensors |= request.tensors[i].defined() << i;
  const Dtype dtype = *core_dtype(c10::toRealValueType(request.dtype));
  check({*request.distribution, dtype, request.plain_scalars(), tensors});
}

}  // namespace

void Request::check() const {
  check_dtype("dtype", dtype, distribution->dtypes, distribution->takes_complex);
  if (distribution->takes_integers()) return check_range(*this);
  if (distribution == &kRandperm) return check_permutation(*this);
  if (distribution == &kNextKey) {
    TORCH_CHECK_VALUE(shape.size() == 1 && shape[0] == 2 && !region,
                      "a key has shape [2] and no region, got shape ", c10::SymIntArrayRef(shape));
  }
  check_scalars(*this, distribution->check);
}

void Request::check_portable() const { check_scalars(*this, distribution->check_portable); }

std::string Request::why_portable() const {
  using enum paddle::Distribution;
  if (distribution == &kNextKey) return "keys";
  if (distribution->paddle == kNone) return distribution->public_name();
  if (is_complex) return "complex values";
  if (distribution->paddle == kBernoulliFill && !c10::isFloatingType(dtype)) {
    return c10::str("bernoulli_ in ", name_of(dtype));
  }
  for (int i = distribution->reads_input(); i < kMaxParameters; ++i) {
    if (tensors[i].defined()) return c10::str("a tensor for ", distribution->parameters[i].name);
  }
  return "";
}

c10::SymDimVector Request::output_shape() const {
  const c10::SymIntArrayRef whole = shape;
  for (const c10::SymInt& size : shape) {
    TORCH_CHECK_VALUE(holds(size.sym_ge(0)), "shape must have no negative size, got ", whole);
  }
  TORCH_CHECK_VALUE(!overflows(shape, 1), "shape ", whole, " overflows a 64-bit count");
  c10::SymDimVector output(shape);
  if (region) {
    TORCH_CHECK_VALUE(region->size() % 3 == 0,
                      "region must hold a start, a stop and a step for each axis, got ",
                      c10::SymIntArrayRef(*region));
    TORCH_CHECK_VALUE(region->size() / 3 <= shape.size(), "region has ", region->size() / 3,
                      " slices, which is too many for shape ", whole);
    for (size_t axis = 0; axis < shape.size(); ++axis) output[axis] = slice_of(axis).count;
  }
  TORCH_CHECK_VALUE(!overflows(output, c10::elementSize(dtype)), "shape ",
                    c10::SymIntArrayRef(output), " overflows a 64-bit count of bytes");
  return output;
}

Slice Request::slice_of(size_t axis) const {
  const c10::SymInt& size = shape[axis];
  if (!region || 3 * axis >= region->size()) return {0, size, 1};
  const c10::SymInt* given = region->data() + 3 * axis;
  TORCH_CHECK_VALUE(given[2] > 0, "region needs positive steps, got ", given[2], " on axis ", axis);
  const auto clamped = [&](const c10::SymInt& index) {
    if (index.maybe_as_int() == INT64_MAX) return size;
    return index < 0 ? (index + size).max(0) : index.min(size);
  };
  const c10::SymInt start = clamped(given[0]), stop = clamped(given[1]);
  // Bounds that data decides cannot be compared. A symbolic division rounds down.
  if (!(stop - start).has_hint())
    return {start, ((stop - start).max(0) - 1) / given[2] + 1, given[2]};
  return {start, stop > start ? (stop - start - 1) / given[2] + 1 : 0, given[2]};
}

// A symbolic bound is checked when the graph runs.
Scalars Request::plain_scalars() const {
  Scalars plain = {.integer = {low.maybe_as_int().value_or(0), last.maybe_as_int().value_or(0)}};
  std::ranges::copy(scalars, plain.real);
  return plain;
}

bool Request::is_one_key_for_a_batch() const { return distribution == &kNextKey && last != 0; }

bool Request::has_tensors() const { return std::ranges::any_of(tensors, &at::Tensor::defined); }

}  // namespace paddle_rng::ops
