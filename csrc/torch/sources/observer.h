// Tells pr.record_draws of each draw, in any thread, before it is made.
#pragma once

#include "core/exported.h"
#include "torch/sources/source.h"

namespace paddle_rng::ops::observer {

struct Sighting {
  const Job& job;
  const char* source;
  Stream stream;
  Position position;
};

using Observer = void (*)(const Sighting&);
EXPORTED void set(Observer observer);  // Null for none.
bool is_set();

// A checkpoint's recomputation is not reported.
void report(const Job& job, const Source& source);

}  // namespace paddle_rng::ops::observer
