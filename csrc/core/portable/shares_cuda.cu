#include "core/launch/cuda/pack.cuh"
#include "core/portable/shares.h"

namespace paddle_rng::portable {
namespace {

// A row has 2^lane_bits lanes. Those that the definition has beyond them would add zeros.
// With kIsShort a lane has one pack at most, and far fewer registers serve.
template <class T, bool kIsShort>
__global__ void to_shares(Arrays arrays, int64_t rows, int64_t width, int lane_bits,
                          bool has_packs) {
  has_packs |= kIsShort;
  const int lanes = 1 << lane_bits;
  const int64_t row = cuda::first_item() >> lane_bits;
  const int64_t first = (threadIdx.x & (lanes - 1)) * kShareGroup, end = row < rows ? width : 0;
  const T* parts = static_cast<const T*>(arrays.input) + row * width;
  T* shares = static_cast<T*>(arrays.output) + row * width;
  const auto count_at = [&](int64_t i) {
    return has_packs ? kShareGroup : int(min(end - i, int64_t{kShareGroup}));
  };
  const auto load = [&](const T* from, int64_t i, T(&group)[kShareGroup]) {
    has_packs ? cuda::load_pack(from + i, group) : cuda::load_slots(from + i, group, count_at(i));
  };
  const auto store = [&](int64_t i, const T(&group)[kShareGroup]) {
    has_packs ? cuda::store_pack(shares + i, group)
              : cuda::store_slots(shares + i, group, count_at(i));
  };

  // A lane's first group, which in most rows is its only one, stays in registers.
  T head[kShareGroup];
  const int head_count = first < end ? count_at(first) : 0;
  if (head_count > 0) load(parts, first, head);
  const auto for_each_part = [&](const T* from, bool stores, const auto& body) {
    UNROLL
    for (int slot = 0; slot < kShareGroup; ++slot) {
      if (slot < head_count) body(head[slot]);
    }
    NO_UNROLL
    for (int64_t i = first + lanes * kShareGroup; !kIsShort && i < end; i += lanes * kShareGroup) {
      T group[kShareGroup];
      load(from, i, group);
      UNROLL
      for (int slot = 0; slot < kShareGroup; ++slot) {
        if (slot < count_at(i)) body(group[slot]);
      }
      if (stores) store(i, group);
    }
  };

  T greatest = -INFINITY;
  for_each_part(parts, /*stores=*/false, [&](T part) { greatest = math::max(greatest, part); });
  for (int step = 1; step < lanes; step *= 2) {
    greatest = math::max(greatest, __shfl_xor_sync(cuda::kWholeWarp, greatest, step));
  }
  const RelativeToGreatest<T> relative = {greatest};
  double sum = 0;
  for_each_part(parts, /*stores=*/true, [&](T& part) { sum += part = relative(part); });
  for (int step = 1; step < lanes; step *= 2) sum += __shfl_xor_sync(cuda::kWholeWarp, sum, step);
  for_each_part(shares, /*stores=*/true, [&](T& part) { part = share_of(part, sum); });
  if (head_count > 0) store(first, head);
}

}  // namespace

void to_shares_on_cuda(const Arrays& arrays, int64_t width) {
  const uint64_t lanes =
      std::min<int64_t>(math::ceil_div<int64_t>(width, kShareGroup), kShareLanes);
  const int lane_bits = std::bit_width(lanes - 1);
  const int64_t rows = arrays.count / width;
  const bool has_packs = cuda::is_aligned(arrays) && width % kShareGroup == 0;
  const bool is_short = has_packs && width <= kShareLanes * kShareGroup;
  visit_working(arrays.dtype, [&]<class T>(T) {
    cuda::launch(is_short ? to_shares<T, true> : to_shares<T, false>,
                 cuda::blocks_for(rows << lane_bits), cuda::kThreads, arrays, rows, width,
                 lane_bits, has_packs);
  });
}

}  // namespace paddle_rng::portable
