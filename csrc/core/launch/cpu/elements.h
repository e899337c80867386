// Layout: each element is made alone, as `sampler(parameters, bits, index)`. Nothing vectorises.
#pragma once

#include "core/launch/cpu/batch.h"

namespace paddle_rng::cpu {

template <class S, class Seeder>
void fill_elements(const Draw& draw, Position position, const Seeder& seeder, const S& sampler) {
  constexpr int kSlots = 256;
  for_each_batch(draw, 1, kSlots, kGrain / 16, [&](const Batch& batch) {
    int64_t indices[kSlots];
    typename S::Parameter parameters[S::kParameters][kSlots], own[S::kParameters];
    typename S::Value values[kSlots];
    batch.list_groups(indices);
    for (int p = 0; p < S::kParameters; ++p) batch.load(kParameter + p, parameters[p]);
    const auto bits = seeder.at(batch.key_with(position));
    vectorized([&] {
      for (int i = 0; i < batch.slots; ++i) {
        for (int p = 0; p < S::kParameters; ++p) own[p] = parameters[p][i];
        values[i] = sampler(own, bits, indices[i]);
      }
    });
    batch.store(kOutput, values);
  });
}

}  // namespace paddle_rng::cpu
