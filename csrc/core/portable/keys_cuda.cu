#include "core/launch/cuda/launch.cuh"
#include "core/launch/cuda/ticket.cuh"
#include "core/portable/keys.h"

namespace paddle_rng::portable {
namespace {

struct Unseeded {
  __device__ Position at(Position position) const { return position; }
};

__global__ void write_keys(Ticket ticket, Origin origin, int64_t count, Key* keys) {
  const Position first = cuda::claim(ticket, Unseeded());
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x) keys[i] = later_key(first, origin, i);
}

__global__ void derive_keys(const Key* parents, const int64_t* data, Origin origin, int64_t count,
                            Key* children) {
  const int64_t i = cuda::first_item();
  if (i < count) children[i] = derive(parents[i], origin, data[i]);
}

}  // namespace

void write_keys_on_cuda(const Ticket& ticket, Origin origin, int64_t count, Key* keys) {
  cuda::launch(write_keys, 1, cuda::kWarp, ticket, origin, count, keys);
}

void derive_on_cuda(const Key* parents, const int64_t* data, Origin origin, int64_t count,
                    Key* children) {
  cuda::launch(derive_keys, cuda::blocks_for(count), cuda::kThreads, parents, data, origin, count,
               children);
}

}  // namespace paddle_rng::portable
