#include "streams/dropout.h"

#include "launch/cpu/convert.h"
#include "launch/cpu/isa.h"
#include "launch/cpu/threads.h"

namespace paddle_rng {

void apply_mask_on_cpu(const Arrays& arrays, double p) {
  constexpr int64_t kTile = 1024;
  visit_working(arrays.dtype, [&]<class Value>(Value) {
    const Scaling<Value> scaling(p, arrays.dtype);
    cpu::in_parallel(arrays.count, cpu::kGrain, [&](int64_t first, int64_t end) {
      Value values[kTile];
      for (; first < end; first += kTile) {
        const int64_t count = std::min(kTile, end - first);
        cpu::load(arrays, first, count, values);
        cpu::vectorized([scaling, count, mask = arrays.mask + first, x = values] {
          const Scaling<Value> scale = scaling;
          for (int64_t i = 0; i < count; ++i) x[i] = scale(mask[i], x[i]);
        });
        cpu::store(arrays, first, count, values);
      }
    });
  });
}

}  // namespace paddle_rng
