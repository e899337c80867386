#include "launch/cuda/groups.cuh"
#include "launch/cuda/sort.cuh"
#include "launch/cuda/staged.cuh"
#include "launch/cuda/strided.cuh"
#include "streams/paddle_gpu/poisson.h"
#include "streams/paddle_gpu/randperm.h"
#include "streams/paddle_gpu/select.h"

namespace paddle_rng::paddle_gpu {
namespace {

__global__ void count_up(uint32_t* indices, uint32_t n) {
  const int64_t i = cuda::first_item();
  if (i < n) indices[i] = i;
}

template <class T>
__global__ void finish_runs(const uint32_t* keys, uint32_t* indices, uint32_t n, Ticket ticket,
                            T* output, int per_thread) {
  const ThreadWords& words = cuda::claim(ticket, ThreadSource());
  int64_t i = cuda::first_item(per_thread);
  for (int round = 0; round < per_thread && i < n; ++round, i += cuda::kThreads) {
    finish_run(keys, indices, n, i, words, output);
  }
}

struct Launcher {
  Setting setting;

  template <class S>
  void strided(const Arrays& arrays, const Ticket& ticket, const S& sampler) const {
    cuda::fill_strided(arrays, setting.threads, ticket, ThreadSource(), sampler);
  }

  template <class Source, class S>
  void groups(const Arrays& arrays, const Ticket& ticket, const Source& source,
              const S& sampler) const {
    cuda::fill_groups(arrays, ticket, source, sampler);
  }

  void poisson(const Draw& draw, const Ticket& ticket) const {
    cuda::fill_staged<Poisson>(draw.arrays, draw.region, ticket, PoissonSource());
  }

  void randperm(const Arrays& arrays, uint32_t n, Ticket& ticket) const {
    cuda::PairSort pairs(n, sorted_key_bits(n));
    const int per_thread = cuda::items_per_thread(n, 8);
    for (int64_t first = 0; first < arrays.count; first += n) {
      strided({c10::kInt, n, pairs.keys()}, ticket.take(words_reserved(n, setting)),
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

void draw_on_cuda(const Draw& draw, Setting setting, Ticket& ticket) {
  select(draw, setting, ticket, Launcher{setting});
}

}  // namespace paddle_rng::paddle_gpu
