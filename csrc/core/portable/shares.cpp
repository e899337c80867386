#include "core/portable/shares.h"

#include "core/launch/cpu/isa.h"
#include "core/launch/cpu/threads.h"

namespace paddle_rng::portable {
namespace {

template <class T>
INLINED void to_shares(const T* parts, int64_t width, T* shares) {
  const RelativeToGreatest<T> relative = {*std::max_element(parts, parts + width)};
  double sums[kShareLanes] = {};
  for (int64_t i = 0; i < width; ++i) {
    sums[i / kShareGroup % kShareLanes] += shares[i] = relative(parts[i]);
  }
  for (int step = 1; step < kShareLanes && step * kShareGroup < width; step *= 2) {
    for (int lane = 0; lane < kShareLanes; lane += 2 * step) sums[lane] += sums[lane + step];
  }
  for (int64_t i = 0; i < width; ++i) shares[i] = share_of(shares[i], sums[0]);
}

}  // namespace

void to_shares_on_cpu(const Arrays& arrays, int64_t width) {
  visit_working(arrays.dtype, [&]<class T>(T) {
    const auto rows = [&](int64_t row, int64_t end) {
      cpu::vectorized([&] {
        for (; row < end; ++row) {
          to_shares(static_cast<const T*>(arrays.input) + row * width, width,
                    static_cast<T*>(arrays.output) + row * width);
        }
      });
    };
    cpu::in_parallel(arrays.count / width, math::ceil_div(cpu::kGrain, width), rows);
  });
}

}  // namespace paddle_rng::portable
