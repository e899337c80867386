#include "core/launch/cuda/groups.cuh"
#include "core/launch/cuda/staged.cuh"
#include "core/paddle/gpu/poisson.h"
#include "core/paddle/gpu/randperm.h"
#include "core/paddle/gpu/select.h"
#include "core/paddle/launch/cuda/columns.cuh"
#include "core/paddle/launch/cuda/sort.cuh"

namespace paddle_rng::paddle::gpu_stream {
namespace {

__global__ void count_up(uint32_t* indices, uint32_t n) {
  const int64_t i = cuda::first_item();
  if (i < n) indices[i] = i;
}

template <class T>
__global__ void finish_runs(const uint32_t* keys, uint32_t* indices, uint32_t n, Ticket ticket,
                            T* output, int per_thread) {
  const ThreadWords& words = cuda::claim(ticket, ThreadSeeder());
  int64_t i = cuda::first_item(per_thread);
  for (int round = 0; round < per_thread && i < n; ++round, i += cuda::kThreads) {
    finish_run(keys, indices, n, i, words, output);
  }
}

struct Launcher {
  int64_t card_threads;

  void columns(const Arrays& arrays, const Ticket& ticket, const auto& sampler) const {
    cuda::fill_by_columns(arrays, card_threads, ticket, ThreadSeeder(), sampler);
  }

  void groups(const Arrays& arrays, const Ticket& ticket, const auto& seeder,
              const auto& sampler) const {
    cuda::fill_dense_groups(arrays, ticket, seeder, sampler);
  }

  template <class Library>
  void poisson(Library, const Arrays& arrays, const Ticket& ticket) const {
    visit_working(arrays.dtype, [&]<class T>(T) {
      cuda::fill_dense_staged<Poisson<Library>, T>(paddle_rng::Draw::of(arrays), ticket,
                                                   PoissonSeeder());
    });
  }

  void randperm(const Arrays& arrays, uint32_t n, Ticket& ticket) const {
    cuda::PairSort pairs(n, sorted_key_bits(n));
    const int per_thread = cuda::items_per_thread(n, 8);
    for (int64_t first = 0; first < arrays.count; first += n) {
      columns({Dtype::kInt32, n, pairs.keys()}, ticket.take(words_reserved(n, card_threads)),
              sort_key_sampler());
      cuda::launch(count_up, cuda::blocks_for(n), cuda::kThreads, pairs.values(), n);
      pairs.sort();
      visit_index_dtype(arrays.dtype, [&]<class T>(T) {
        cuda::launch(finish_runs<T>, cuda::blocks_for(n, per_thread * cuda::kThreads),
                     cuda::kThreads, pairs.keys(), pairs.values(), n, ticket.take(n),
                     static_cast<T*>(arrays.output) + first, per_thread);
      });
    }
  }
};

}  // namespace

void draw_on_cuda(const Draw& draw, Ticket& ticket) {
  select(draw, ticket, Launcher{draw.card_threads});
}

}  // namespace paddle_rng::paddle::gpu_stream
