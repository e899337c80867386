// Picks elements out for a queue, without a branch on each.
#pragma once

#include <cstdint>

namespace paddle_rng::cpu {

// find_tagged reads and writes up to this many entries past the end.
inline constexpr int kTagPadding = 16;

// Lists each i below `count` for which tags[i] is `tag`, and returns how many there are. Tags are
// below 128, and are padded with one that is not looked for.
int find_tagged(const uint8_t* tags, int count, uint8_t tag, uint16_t* found);

}  // namespace paddle_rng::cpu
