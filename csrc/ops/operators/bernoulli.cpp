#include "ops/core/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor bernoulli(Common& common, const at::Tensor& x, Out out,
                     at::OptionalSymIntArrayRef full_shape) {
  Request request = request_like(Distribution::kBernoulli, x, full_shape, common.region);
  request.input = x;
  return sample(request, common.source, out);
}

at::Tensor bernoulli_(Common& common, const at::Tensor& x, double p, c10::SymInt seed,
                      at::OptionalSymIntArrayRef full_shape) {
  common.source.seed = std::move(seed);
  return fill(x, Distribution::kBernoulliFill, {p}, full_shape, common);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_sampler<bernoulli>(library, "bernoulli", "Tensor x, Tensor? out=None, " + kFullShape);
  define_sampler<bernoulli_>(library, "bernoulli_",
                             "Tensor x, float p=0.5, SymInt seed=0, " + kFullShape);
}

}  // namespace paddle_rng::ops
