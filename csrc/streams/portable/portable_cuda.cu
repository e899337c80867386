#include "launch/cuda/groups.cuh"
#include "launch/cuda/rows.cuh"
#include "launch/cuda/staged.cuh"
#include "streams/portable/portable.h"
#include "streams/portable/select.h"

namespace paddle_rng::portable {
namespace {

struct KeySource {
  Domain origin;
  __device__ Key at(Position position) const { return key_at(position, origin); }
};

__global__ void write_key(Ticket ticket, Domain origin, Key* key) {
  *key = cuda::claim(ticket, KeySource{origin});
}

__global__ void derive_keys(const Key* parents, const int64_t* data, Domain domain, int64_t count,
                            Key* children) {
  const int64_t i = cuda::first_item();
  if (i < count) children[i] = derive(parents[i], domain, data[i]);
}

struct Launcher {
  const Draw& draw;
  Ticket ticket;
  Domain origin;

  template <class S>
  void groups(Domain domain, const S& sampler) const {
    cuda::fill_groups(draw.arrays, draw.region, ticket, Source{origin, domain}, sampler);
  }
  template <class S>
  void rows(Domain domain, const S& sampler) const {
    cuda::fill_rows(draw.arrays, draw.region, ticket, Source{origin, domain}, sampler);
  }
  template <class S>
  void staged(Domain domain, S) const {
    cuda::fill_staged<S>(draw.arrays, draw.region, ticket, Source{origin, domain});
  }
  void key() const {
    cuda::launch(write_key, 1, 1, ticket, origin, static_cast<Key*>(draw.arrays.output));
  }
};

}  // namespace

void draw_on_cuda(const Draw& draw, Ticket& ticket, Domain origin) {
  select(draw, Launcher{draw, ticket.take(1), origin});
}

void derive_on_cuda(const Key* parents, const int64_t* data, Domain domain, int64_t count,
                    Key* children) {
  cuda::launch(derive_keys, cuda::blocks_for(count), cuda::kThreads, parents, data, domain, count,
               children);
}

}  // namespace paddle_rng::portable
