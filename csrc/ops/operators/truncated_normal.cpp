#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor truncated_normal(Common& common, c10::SymIntArrayRef shape, double mean, double std,
                            double a, double b, c10::SymInt seed,
                            std::optional<at::ScalarType> dtype, std::optional<c10::Device> device,
                            Out out) {
  const at::ScalarType type = output_dtype(dtype, out);
  common.source.seed = std::move(seed);
  return sample(
      {Distribution::kTruncatedNormal, shape, type, device, {mean, std, a, b}, 0, 0, common.region},
      common.source, out);
}

at::Tensor truncated_normal_(Common& common, const at::Tensor& x, double mean, double std, double a,
                             double b, c10::SymInt seed, at::OptionalSymIntArrayRef full_shape) {
  common.source.seed = std::move(seed);
  return fill(x, Distribution::kTruncatedNormal, {mean, std, a, b}, full_shape, common);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string parameters =
      "float mean=0.0, float std=1.0, float a=-2.0, float b=2.0, SymInt seed=0, ";
  define_sampler<truncated_normal>(library, "truncated_normal",
                                   "SymInt[] shape, " + parameters + kFactoryOutput);
  define_sampler<truncated_normal_>(library, "truncated_normal_",
                                    "Tensor x, " + parameters + kFullShape);
}

}  // namespace paddle_rng::ops
