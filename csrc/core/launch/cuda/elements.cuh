// Layout: each element is made alone, as `sampler(parameters, bits, index)`.
#pragma once

#include "core/launch/cuda/launch.cuh"
#include "core/launch/cuda/places.cuh"

namespace paddle_rng::cuda {

template <class S, class Seeder>
__global__ void __launch_bounds__(kThreads)
    single_elements(const __grid_constant__ GridPlaces<typename S::Value> places, Ticket ticket,
                    Seeder seeder, S sampler, int per_thread) {
  const auto& shared_bits = claim(ticket, seeder);
  int64_t element = first_item(per_thread);
  NO_UNROLL
  for (int round = 0; round < per_thread && element < places.count; ++round, element += kThreads) {
    const auto value = [&](const auto& bits, int64_t index) {
      if constexpr (S::kParameters == 0) {
        return sampler(bits, index);
      } else {
        typename S::Parameter parameters[S::kParameters];
        places.load(element, parameters);
        return sampler(parameters, bits, index);
      }
    };
    places.store(element, places.with_bits(element, shared_bits, value));
  }
}

template <class S, class Seeder>
void fill_elements(const Draw& draw, const Ticket& ticket, const Seeder& seeder, const S& sampler) {
  const GridPlaces<typename S::Value> places(draw);
  const int per_thread = items_per_thread(places.count, 8);
  launch(single_elements<S, Seeder>, blocks_for(places.count, per_thread * kThreads), kThreads,
         places, ticket, seeder, sampler, per_thread);
}

}  // namespace paddle_rng::cuda
