#include "core/launch/cuda/launch.cuh"
#include "core/launch/cuda/ticket.cuh"
#include "core/portable/keys.h"

namespace paddle_rng::portable {
namespace {

struct KeySeeder {
  Origin origin;
  __device__ Key at(Position position) const { return key_at(position, origin); }
};

__global__ void write_key(Ticket ticket, Origin origin, Key* key) {
  *key = cuda::claim(ticket, KeySeeder{origin});
}

__global__ void derive_keys(const Key* parents, const int64_t* data, Origin origin, int64_t count,
                            Key* children) {
  const int64_t i = cuda::first_item();
  if (i < count) children[i] = derive(parents[i], origin, data[i]);
}

}  // namespace

void write_key_on_cuda(const Ticket& ticket, Origin origin, Key* key) {
  cuda::launch(write_key, 1, 1, ticket, origin, key);
}

void derive_on_cuda(const Key* parents, const int64_t* data, Origin origin, int64_t count,
                    Key* children) {
  cuda::launch(derive_keys, cuda::blocks_for(count), cuda::kThreads, parents, data, origin, count,
               children);
}

}  // namespace paddle_rng::portable
