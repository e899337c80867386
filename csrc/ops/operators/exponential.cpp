#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor exponential(Common& common, c10::SymIntArrayRef shape, double lam, c10::SymInt seed,
                       std::optional<at::ScalarType> dtype, std::optional<c10::Device> device,
                       Out out) {
  const at::ScalarType type = output_dtype(dtype, out);
  common.source.seed = std::move(seed);
  return sample({Distribution::kExponential, shape, type, device, {lam}, 0, 0, common.region},
                common.source, out);
}

at::Tensor exponential_(Common& common, const at::Tensor& x, double lam, c10::SymInt seed,
                        at::OptionalSymIntArrayRef full_shape) {
  common.source.seed = std::move(seed);
  return fill(x, Distribution::kExponential, {lam}, full_shape, common);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string parameters = "float lam=1.0, SymInt seed=0, ";
  define_sampler<exponential>(library, "exponential",
                              "SymInt[] shape, " + parameters + kFactoryOutput);
  define_sampler<exponential_>(library, "exponential_", "Tensor x, " + parameters + kFullShape);
}

}  // namespace paddle_rng::ops
