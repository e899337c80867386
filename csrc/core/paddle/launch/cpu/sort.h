#pragma once

#include <cstdint>
#include <span>

namespace paddle_rng::cpu {

// A stable sort, on threads, by the low `key_bits` of keys that are evenly spread. Writes the keys
// in order, and where each one was.
void sort_random_keys(std::span<const uint32_t> keys, int key_bits, uint32_t* sorted,
                      uint32_t* indices);

}  // namespace paddle_rng::cpu
