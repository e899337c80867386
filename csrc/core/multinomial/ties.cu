#include "core/launch/cuda/launch.cuh"
#include "core/multinomial/rows.h"
#include "core/multinomial/ties.h"

namespace paddle_rng::portable::multinomial {
namespace {

__global__ void settle_ties(Candidates all) {
  const int64_t row = cuda::first_item() / all.count, own = cuda::first_item() % all.count;
  if (row >= all.rows) return;
  const int32_t* const halves = all.halves + row * all.count;
  const int64_t* const choices = all.choices + row * all.count;
  const auto entrant = [&](int64_t i) {
    return Entrant{all.speeds[row * all.classes + choices[i]], choices[i]};
  };
  const auto ties = [&](int64_t i) {
    return i >= 0 && i < all.count && halves[i] == halves[own] && halves[own] >= 0;
  };
  int64_t rank = own;
  for (int64_t i = own - 1; ties(i); --i) rank -= entrant(own).beats(entrant(i));
  for (int64_t i = own + 1; ties(i); ++i) rank += entrant(i).beats(entrant(own));
  if (rank < all.samples)
    all.output[row * all.samples + rank] = halves[own] < 0 ? -1 : choices[own];
}

}  // namespace

void settle_ties_on_cuda(const Candidates& candidates) {
  cuda::launch(settle_ties, cuda::blocks_for(candidates.rows * candidates.count), cuda::kThreads,
               candidates);
}

}  // namespace paddle_rng::portable::multinomial
