#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

// `endpoint` includes `high`, which is the only way to reach the greatest int64.
at::Tensor randint(Common& common, c10::SymInt low, c10::SymInt high, c10::SymIntArrayRef shape,
                   c10::SymInt seed, std::optional<at::ScalarType> dtype,
                   std::optional<c10::Device> device, Out out, bool endpoint) {
  const at::ScalarType type = output_dtype(dtype, out, {at::kInt, at::kLong}, at::kLong);
  TORCH_CHECK_VALUE(holds(endpoint ? low.sym_le(high) : low.sym_lt(high)),
                    "low must be less than high, got low=", low, " and high=", high);
  const c10::SymInt last = endpoint ? high : high - 1;
  common.source.seed = std::move(seed);
  return sample({Distribution::kRandint, shape, type, device, {}, low, last, common.region},
                common.source, out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const auto own = [](const char* seed) {
    return c10::str("SymInt low, SymInt high, SymInt[] shape, ", seed, ", ", kFactoryOutput,
                    ", bool endpoint=False");
  };
  define_sampler<randint>(library, "randint", own("SymInt seed=0"));
  define_sampler<randint>(library, "randint_raw", own("SymInt seed"));
}

}  // namespace paddle_rng::ops
