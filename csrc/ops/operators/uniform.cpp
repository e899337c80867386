#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor uniform(Common& common, c10::SymIntArrayRef shape, double min, double max,
                   c10::SymInt seed, std::optional<at::ScalarType> dtype,
                   std::optional<c10::Device> device, Out out) {
  const at::ScalarType type = output_dtype(dtype, out);
  common.source.seed = std::move(seed);
  return sample({Distribution::kUniform, shape, type, device, {min, max}, 0, 0, common.region},
                common.source, out);
}

at::Tensor uniform_(Common& common, const at::Tensor& x, double min, double max, c10::SymInt seed,
                    at::OptionalSymIntArrayRef full_shape) {
  common.source.seed = std::move(seed);
  return fill(x, Distribution::kUniform, {min, max}, full_shape, common);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  const std::string parameters = "float min=0.0, float max=1.0, SymInt seed=0, ";
  define_sampler<uniform>(library, "uniform", "SymInt[] shape, " + parameters + kFactoryOutput);
  define_sampler<uniform_>(library, "uniform_", "Tensor x, " + parameters + kFullShape);
}

}  // namespace paddle_rng::ops
