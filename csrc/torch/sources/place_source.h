// The source of pr.per_sample, and of pr.use with a key. It counts its draws.
#pragma once

#include "torch/sources/sample_keys.h"

namespace paddle_rng::ops {

inline constexpr const char* kTracedOutside =
    "this program was traced outside pr.per_sample and runs inside it, or the other way round, so "
    "its draws would have the wrong keys. Trace it where it will run";

// It starts at place 0.
EXPORTED SourcePtr source_of_places(std::shared_ptr<SampleKeys> keys,
                                    Source::WithoutTakeOver without_take_over);

// Those of the pr.per_sample block in force, or of the forward pass that this thread is repeating.
EXPORTED std::shared_ptr<SampleKeys> sample_keys_in_force();

}  // namespace paddle_rng::ops
