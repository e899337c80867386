#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor stochastic_round(Call& call) {
  call.be_like("x", call.request.tensors[0]);
  return sample(call.request, call.source, call.out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_sampler(library, "stochastic_round", portable::distribution_named("stochastic_round"),
                 "Tensor x, ScalarType dtype, Tensor? out=None, " + kFullShape, stochastic_round);
}

}  // namespace paddle_rng::ops
