// Tells pr.record_draws of each draw, in any thread.
#pragma once

#include "torch/sources/source.h"

namespace paddle_rng::ops::observer {

using Observer = void (*)(const Job& job, const char* source, Stream stream, Position position);
EXPORTED void set(Observer observer);  // Null for none.
bool is_set();

void report(const Job& job, const Source& source, const Snapshot& before);

}  // namespace paddle_rng::ops::observer
