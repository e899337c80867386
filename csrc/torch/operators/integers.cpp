// randint and randperm.
#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"

namespace paddle_rng::ops {
namespace {

// `endpoint` includes `high`, which is the only way to reach the greatest int64.
at::Tensor randint(Call& call) {
  const c10::SymInt low = call.own[0]->toSymInt(), high = call.own[1]->toSymInt();
  const bool endpoint = call.own[2]->toBool();
  Request& request = call.request;
  call.choose_dtype(at::kLong);
  request.low = low;
  if (at::Tensor& highs = request.tensors[1]; highs.defined()) {
    check_integers("high", highs);
    if (!endpoint) highs = highs.to(at::kLong).clamp_min(INT64_MIN + 1).sub(1);
  } else {
    const c10::SymInt least = request.tensors[0].defined() ? INT64_MIN : low;
    TORCH_CHECK_VALUE(holds(endpoint ? least.sym_le(high) : least.sym_lt(high)),
                      "low must be less than high, got low=", low, " and high=", high);
    request.last = endpoint ? high : high - 1;
  }
  return sample(request, call.source, call.out);
}

at::Tensor randperm(Call& call) {
  const c10::SymInt n = call.own[0]->toSymInt();
  call.choose_dtype(at::kLong);
  TORCH_CHECK_VALUE(holds(n.sym_ge(0)), "n must not be negative, got ", n);
  Request& request = call.request;
  request.shape = sizes_in(*call.own[1]).value_or(call.key_batch);
  request.shape.push_back(n);
  request.last = n - 1;
  return sample(request, call.source, call.out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  for (const auto& [suffix, seed] : {std::pair("", "SymInt seed=0, "), {"_raw", "SymInt seed, "}}) {
    define_sampler(library, c10::str("randint", suffix).c_str(),
                   portable::distribution_named("randint"),
                   c10::str("SymInt low, SymInt high, SymInt[] shape, ", seed, kFactoryOutput,
                            ", bool endpoint=False"),
                   randint);
    define_sampler(library, c10::str("randperm", suffix).c_str(), kRandperm,
                   c10::str("SymInt n, ", seed, kFactoryOutput, ", SymInt[]? batch=None"),
                   randperm);
  }
}

}  // namespace paddle_rng::ops
