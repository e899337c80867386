// Keeps the launches on one generator's state in the order in which the host made them, whichever
// streams and graph replays they belong to. The host never waits.
#pragma once

#include <c10/core/Storage.h>

#include <optional>

namespace paddle_rng::cuda {

struct StateHistory;

// A *turn* is the work that is queued on the device's current stream between these two calls. It
// runs after all earlier turns on that state. The caller holds the state's lock. `memory`, if
// given, is not reused until that work is done.
StateHistory& begin_turn(const void* state, c10::DeviceIndex device, const c10::Storage* memory);
void end_turn(StateHistory& history) noexcept;

// The version that the state's tensor had when its words were last known to be intact.
std::optional<int64_t>& checked_version(StateHistory& history);

}  // namespace paddle_rng::cuda
