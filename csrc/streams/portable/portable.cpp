#include "streams/portable/portable.h"

#include <c10/util/Exception.h>

#include "launch/cpu/groups.h"
#include "launch/cpu/philox_batch.h"
#include "launch/cpu/rows.h"
#include "launch/cpu/staged.h"
#include "streams/portable/select.h"

namespace paddle_rng::portable {

void fill_blocks(const Bits& bits, const int64_t* indices, int count, void* blocks,
                 uint32_t attempt = 0) {
  cpu::philox_batch(bits.key, cpu::Varying::kLow, indices, bits.counter_high(attempt), count,
                    blocks);
}

namespace {

struct Launcher {
  const Draw& draw;
  Key draw_key;

  void groups(Domain domain, const auto& sampler) const {
    cpu::fill_groups(draw.arrays, draw.region, Bits::of(draw_key, domain), sampler);
  }
  void rows(Domain domain, const auto& sampler) const {
    cpu::fill_rows(draw.arrays, draw.region, Bits::of(draw_key, domain), sampler);
  }
  template <class S>
  void staged(Domain domain, S) const {
    cpu::fill_staged<S>(draw.arrays, draw.region, Bits::of(draw_key, domain));
  }
  void key() const { *static_cast<Key*>(draw.arrays.output) = draw_key; }
};

}  // namespace

void check(const Draw& draw) {
  const auto& [first, second, a, b] = draw.parameters;
  if (draw.distribution == Distribution::kUniform) {
    const Bounds bounds = Bounds::of_uniform(draw);
    TORCH_CHECK_VALUE(bounds.least <= bounds.greatest, "no ", draw.arrays.dtype,
                      " value lies in [min, max), got min=", first, " and max=", second);
  } else if (draw.distribution == Distribution::kTruncatedNormal) {
    const Bounds bounds = Bounds::of_truncated_normal(draw);
    TORCH_CHECK_VALUE(bounds.least <= bounds.greatest, "no ", draw.arrays.dtype,
                      " value lies in [a, b], got a=", a, " and b=", b);
  }
}

void draw_on_cpu(const Draw& draw, Ticket& ticket, Domain origin) {
  select(draw, Launcher{draw, key_at(ticket.take(1).read(), origin)});
}

void derive_on_cpu(const Key* parents, const int64_t* data, Domain domain, int64_t count,
                   Key* children) {
  for (int64_t i = 0; i < count; ++i) children[i] = derive(parents[i], domain, data[i]);
}

}  // namespace paddle_rng::portable
