#include "torch/dispatch/call.h"
#include "torch/dispatch/sample.h"

namespace paddle_rng::ops {
namespace {

at::Tensor categorical(Call& call) {
  call.take_rows_of("logits", call.request.tensors[0]);
  call.request.shape.pop_back();
  call.request.dtype = at::kLong;
  return sample(call.request, call.source, call.out);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(paddle_rng, library) {
  define_sampler(library, "categorical", portable::distribution_named("categorical"),
                 "Tensor logits, float temperature=1.0, SymInt? top_k=None, float? top_p=None, "
                 "float? min_p=None, Tensor? out=None, " +
                     kFullShape,
                 categorical);
}

}  // namespace paddle_rng::ops
