#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor gaussian(Common& common, c10::SymIntArrayRef shape, double mean, double std,
                    c10::SymInt seed, std::optional<at::ScalarType> dtype,
                    std::optional<c10::Device> device, Out out) {
  const at::ScalarType type = output_dtype(dtype, out);
  common.source.seed = std::move(seed);
  return sample({Distribution::kGaussian, shape, type, device, {mean, std}, 0, 0, common.region},
                common.source, out);
}

at::Tensor normal_(Common& common, const at::Tensor& x, double mean, double std, c10::SymInt seed,
                   at::OptionalSymIntArrayRef full_shape) {
  common.source.seed = std::move(seed);
  return fill(x, Distribution::kGaussian, {mean, std}, full_shape, common);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string parameters = "float mean=0.0, float std=1.0, SymInt seed=0, ";
  define_sampler<gaussian>(library, "gaussian", "SymInt[] shape, " + parameters + kFactoryOutput);
  define_sampler<normal_>(library, "normal_", "Tensor x, " + parameters + kFullShape);
}

}  // namespace paddle_rng::ops
