#include "core/paddle/cpu/paddle_cpu.h"
#include "core/paddle/cpu/samplers.h"
#include "core/paddle/cpu/shuffle.h"
#include "core/paddle/launch/cuda/sequential.cuh"

namespace paddle_rng::paddle::cpu_stream {
namespace {

__global__ void seed_engine(Ticket ticket, Twister* engine) { engine->seed(ticket.read().seed); }

}  // namespace

void draw_on_cuda(const Draw& draw, Twister* engine, const Ticket& ticket) {
  const cuda::Scratch<Twister> private_engine(engine ? 0 : 1);
  if (!engine) cuda::launch(seed_engine, 1, 1, ticket, engine = private_engine.get());
  if (draw.distribution == Distribution::kRandperm) {
    return shuffle_on_cuda(draw.arrays, draw.permutation_size(), engine);
  }
  visit_one_word_sampler(draw, [&]<class S>(const S& sampler) {
    double acceptance = 1;
    if constexpr (S::kRejects) acceptance -= sampler.threshold * 0x1p-64;
    cuda::fill_sequential(draw.arrays, engine, sampler, acceptance);
  });
}

}  // namespace paddle_rng::paddle::cpu_stream
