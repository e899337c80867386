// Makes a Distribution from a header in core/distributions.
#pragma once

#include "core/portable/check_scalars.h"
#include "core/with_cuda.h"

namespace paddle_rng::portable {

// on_cpu.h and on_cuda.cuh define these. They are slow to compile, so other units instantiate them.
template <class D>
void check_elements(const Draw& draw);
template <class D>
void draw_on_cpu(const Draw& draw, const Ticket& ticket, Origin origin);
template <class D>
void draw_on_cuda(const Draw& draw, const Ticket& ticket, Origin origin);

template <class D>
constexpr Distribution describe() {
  Distribution distribution = {D::kSpec, check_scalars<D, false>, check_scalars<D, true>,
                               check_elements<D>, draw_on_cpu<D>};
  if constexpr (kWithCuda) distribution.on_cuda = draw_on_cuda<D>;
  return distribution;
}

}  // namespace paddle_rng::portable
