// Seeding, for a C++ program that links the operators' library and runs without Python. Each
// function does what the Python function of its name does, and throws c10::Error for bad input.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#pragma GCC visibility push(default)
namespace paddle_rng {

// `stream` is "paddle", "paddle_cpu", "paddle_gpu", "paddle_hip" or "portable". `card` is the one
// whose numbers "paddle_gpu" or "paddle_hip" gives: {multiprocessors, threads of each}. On an
// NVIDIA card the default is the card at hand. Without Python, an AMD card must be given, and its
// stream.
void seed(uint64_t seed, const std::string& stream = "paddle",
          std::optional<std::array<int64_t, 2>> card = std::nullopt);

// Undoes seed(), so that at::manual_seed decides the numbers, as it does at the start. With
// `from_cpu`, the CPU's generator serves every device, as after pr.take_over_torch().
void follow_torch(bool from_cpu = false);

// Makes the generator that the seed operator's `rng_name` names. Unlike Python's function, it
// reseeds one that exists.
void set_random_seed_generator(const std::string& name, uint64_t seed);

}  // namespace paddle_rng
#pragma GCC visibility pop
