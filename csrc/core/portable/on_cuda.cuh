// Launches a distribution's kernels.
#pragma once

#include "core/launch/cuda/any_groups.cuh"
#include "core/launch/cuda/rows.cuh"
#include "core/launch/cuda/staged.cuh"
#include "core/launch/cuda/tokens.cuh"
#include "core/multinomial/rows.h"
#include "core/portable/keys.h"
#include "core/portable/layouts.h"

namespace paddle_rng::portable {

// In poisson/dense.cu. For a dense draw of at most 32 bits an element.
void dense_poisson_on_cuda(const Draw& draw, const Ticket& ticket, const Seeder& seeder);

// A staged sampler, as staged.cuh wants it. Its tile holds T, and it may compute in a wider type.
template <class D, class S>
struct FetchingWords : S {
  template <class T>
  static __device__ bool accepts(const T (&inputs)[S::kInputs]) {
    return portable::accepts<D>(sizeof(T) == 8 ? Dtype::kFloat64 : Dtype::kFloat32, inputs);
  }

  template <int kStage, class T>
  static __device__ bool run(const Bits& bits, int64_t index, uint32_t attempt,
                             T (&inputs)[S::kInputs]) {
    typename S::Word words[S::kBlocks * S::kWordsPerBlock];
    UNROLL
    for (int i = 0; i < S::kBlocks; ++i) {
      const Block block = bits.at(index, attempt * S::kBlocks + i);
      memcpy(words + i * S::kWordsPerBlock, &block, sizeof(block));
    }
    typename S::Value values[S::kInputs];
    UNROLL
    for (int i = 0; i < S::kInputs; ++i) values[i] = inputs[i];
    const bool settled = S::template run<kStage>(words, values);
    inputs[0] = T(values[0]);
    return settled;
  }
};

struct OnCuda {
  static constexpr bool kChecksFirst = false;
  const Draw& draw;
  const Ticket& ticket;
  Seeder seeder;

  void groups(const auto& sampler) const { cuda::fill_groups(draw, ticket, seeder, sampler); }
  bool try_dense_groups(const auto& sampler) const {
    return cuda::try_dense_groups(draw, ticket, seeder, sampler);
  }
  void varying_groups(const auto& sampler) const {
    cuda::fill_varying_groups(draw, ticket, seeder, sampler);
  }
  void elements(const auto& sampler) const { cuda::fill_elements(draw, ticket, seeder, sampler); }
  void rows(const auto& sampler) const { cuda::fill_rows(draw, ticket, seeder, sampler); }
  template <class D, class S, class T>
  void staged() const {
    cuda::fill_staged<FetchingWords<D, S>, T>(draw, ticket, seeder);
  }
  template <class S>
  void tokens() const {
    cuda::fill_tokens<S>(draw, ticket, seeder);
  }
  bool try_dense_poisson() const {
    const bool fits = draw.is_dense() && draw.dtype() != Dtype::kFloat64;
    if (fits) dense_poisson_on_cuda(draw, ticket, seeder);
    return fits;
  }
  void classes() const { multinomial::draw_on_cuda(draw, ticket, seeder); }
  void key() const {
    write_keys_on_cuda(ticket, seeder.origin, draw.grid.count() / 2,
                       static_cast<Key*>(draw.array[kOutput].data));
  }
};

template <class D>
void draw_on_cuda(const Draw& draw, const Ticket& ticket, Origin origin) {
  D::launch(OnCuda{draw, ticket, {origin, D::kSpec.domain}});
}

}  // namespace paddle_rng::portable
