// Which devices are AMD cards. There are no kernels for them, but Paddle's numbers depend on them.
#pragma once

#include <c10/core/Device.h>

#include <array>
#include <optional>

#include "core/exported.h"

namespace paddle_rng::ops {

using CardSizes = std::array<int16_t, 2>;  // Multiprocessors, and threads of each.

// Nothing for any other device, and in a program without Python.
std::optional<CardSizes> amd_card(c10::Device device);

// Only torch's Python side can describe a card to code that was built without ROCm's headers. A
// thread asks again only when its device changes. So call amd_card() before taking a lock.
EXPORTED void ask_for_amd_cards(std::optional<CardSizes> (*ask)(c10::Device));

}  // namespace paddle_rng::ops
