#include "ops/core/limits.h"

#include "ops/core/checks.h"

namespace paddle_rng::ops {
namespace {

// The largest n for which the dtype holds every integer up to n - 1.
int64_t longest_permutation(at::ScalarType dtype) {
  if (dtype == at::kFloat) return (int64_t{1} << 24) + 1;
  if (dtype == at::kDouble) return (int64_t{1} << 53) + 1;
  return dtype == at::kInt ? int64_t{1} << 31 : INT64_MAX;
}

void check_randint(const Request& request) {
  const c10::SymInt &low = request.low, &last = request.last;
  check_dtype("dtype", request.dtype, {at::kInt, at::kLong});
  TORCH_CHECK_VALUE(holds(low.sym_le(last)), "no integer lies from ", low, " to ", last);
  TORCH_CHECK_VALUE(
      request.dtype == at::kLong || (holds(low.sym_ge(INT32_MIN)) && holds(last.sym_le(INT32_MAX))),
      "dtype torch.int32 cannot hold the range from low=", low,
      " to high=", last == INT64_MAX ? last : last + 1);
}

void check_randperm(const Request& request) {
  check_dtype("dtype", request.dtype, {at::kInt, at::kLong, at::kFloat, at::kDouble});
  TORCH_CHECK_VALUE(!request.shape.empty() && holds(request.shape.back().sym_ge(0)) &&
                        holds(request.last.sym_eq(request.shape.back() - 1)),
                    "shape ", request.shape, " holds no permutation of 0 to ", request.last);
  const c10::SymInt& n = request.shape.back();
  TORCH_CHECK_VALUE(
      request.dtype == at::kLong || holds(n.sym_le(longest_permutation(request.dtype))), "dtype ",
      name_of(request.dtype), " cannot hold n - 1 exactly, got n=", n);
}

void check_drop_rate(double p) {
  TORCH_CHECK_VALUE(p >= 0 && p < 1, "p must be in [0, 1), got ", p);
}

}  // namespace

void check_limits(const Request& request) {
  using enum Distribution;
  const at::ScalarType dtype = request.dtype;
  const auto [first, second, a, b] = request.parameters;
  switch (request.distribution) {
    case kRandint:
      return check_randint(request);
    case kRandperm:
      return check_randperm(request);
    case kKey:
      check_dtype("dtype", dtype, {at::kLong});
      TORCH_CHECK_VALUE(request.shape.size() == 1 && request.shape[0] == 2 && !request.region,
                        "a key has shape [2] and no region, got shape ", request.shape);
      return;
    case kDropoutMask:
      check_dtype("dtype", dtype, {at::kByte});
      return check_drop_rate(first);
    case kGaussian:
      check_finite("mean", first, dtype);
      check_finite("std", second, dtype);
      TORCH_CHECK_VALUE(second >= 0, "std must not be negative, got ", second);
      break;
    case kUniform:
      check_finite("min", first, dtype);
      check_finite("max", second, dtype);
      check_finite("max - min", second - first, dtype == at::kDouble ? at::kDouble : at::kFloat);
      break;
    case kTruncatedNormal:
      check_finite("mean", first, dtype);
      check_finite("std", second, dtype);
      TORCH_CHECK_VALUE(second > 0, "std must be positive, got ", second);
      TORCH_CHECK_VALUE(a < b, "a must be less than b, got a=", a, " and b=", b);
      break;
    case kExponential:
      TORCH_CHECK_VALUE(first > 0 && std::isfinite(first), "lam must be positive and finite, got ",
                        first);
      check_finite("1 / lam", 1 / first, dtype);
      break;
    case kBernoulliFill:
      check_probability(first);
      break;
    case kDropout:
      check_drop_rate(first);
      check_drop_rate(second);
      break;
    case kBernoulli:
    case kPoisson:
      break;
  }
  check_dtype("dtype", dtype, kFloating);
}

}  // namespace paddle_rng::ops
