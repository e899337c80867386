#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor randperm(Common& common, c10::SymInt n, c10::SymInt seed,
                    std::optional<at::ScalarType> dtype, std::optional<c10::Device> device, Out out,
                    at::OptionalSymIntArrayRef batch) {
  const at::ScalarType type =
      output_dtype(dtype, out, {at::kInt, at::kLong, at::kFloat, at::kDouble}, at::kLong);
  TORCH_CHECK_VALUE(holds(n.sym_ge(0)), "n must not be negative, got ", n);
  c10::SymDimVector shape(batch.value_or(c10::SymIntArrayRef()));
  shape.push_back(n);
  common.source.seed = std::move(seed);
  return sample({Distribution::kRandperm, shape, type, device, {}, 0, n - 1, common.region},
                common.source, out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const auto own = [](const char* seed) {
    return c10::str("SymInt n, ", seed, ", ", kFactoryOutput, ", SymInt[]? batch=None");
  };
  define_sampler<randperm>(library, "randperm", own("SymInt seed=0"));
  define_sampler<randperm>(library, "randperm_raw", own("SymInt seed"));
}

}  // namespace paddle_rng::ops
