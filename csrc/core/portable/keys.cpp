#include "core/portable/keys.h"

namespace paddle_rng::portable {

void derive_on_cpu(const Key* parents, const int64_t* data, Origin origin, int64_t count,
                   Key* children) {
  for (int64_t i = 0; i < count; ++i) children[i] = derive(parents[i], origin, data[i]);
}

}  // namespace paddle_rng::portable
