// Which numbers a draw gives, and the call into that stream's code.
#pragma once

#include <string_view>

#include "torch/job.h"

namespace paddle_rng::ops {

using CardSizes = std::array<int16_t, 2>;  // Multiprocessors, and threads of each.

// There are no kernels for AMD cards, but Paddle's numbers depend on their sizes. This gives
// nothing for any other device, and in a program without Python. It takes the GIL when a thread's
// device changes, so call it once before taking a lock.
std::optional<CardSizes> amd_card(c10::Device device);

// Only torch's Python side can describe a card to code that was built without ROCm's headers.
EXPORTED extern std::atomic<std::optional<CardSizes> (*)(c10::Device)> ask_for_amd_card;

// kPaddle stands for whichever of the next three suits the draw's device.
enum class Stream : uint8_t { kPaddle, kPaddleCpu, kPaddleGpu, kPaddleHip, kPortable };

inline bool is_paddle_on_a_card(Stream stream) {
  return stream == Stream::kPaddleGpu || stream == Stream::kPaddleHip;
}

EXPORTED const char* name_of(Stream stream);

// A stream, with all else that decides its numbers.
struct StreamChoice {
  Stream stream;
  bool per_op_seed = false;
  CardSizes card = {};  // Zeros: the one at hand.

  int64_t card_threads() const;
  bool operator==(const StreamChoice& other) const;

  EXPORTED static StreamChoice parse(std::string_view stream, c10::OptionalArrayRef<int64_t> card);

  // The stream that serves the request on that device, which is never kPaddle.
  Stream on(c10::Device device, const Request& request) const;
  Stream of(const Job& job) const { return on(job.destination, job.request); }

  // Throws if that stream cannot draw the request. It reads no memory, so it serves meta too.
  void check(const Request& request, c10::Device device) const;
};

inline constexpr StreamChoice kPortable = {Stream::kPortable};

// Whether the job takes its numbers from mt19937_64 rather than from a Ticket.
bool uses_twister(const Job& job, const StreamChoice& choice);

// Where the job's engine has to be: the job's device, or the host if its C library is needed.
c10::Device engine_device(const Job& job, const StreamChoice& choice);

// Runs a job of paddle_cpu from its engine, which lies on engine_device().
void run(const Job& job, Twister* engine);

// Runs a job from a position. `origin` says how the portable stream makes a key of that.
void run(const Job& job, const StreamChoice& choice, Ticket& ticket, portable::Origin origin);

bool is_capturing(c10::Device device);

// Refuses work that a CUDA graph would do once, and then not repeat.
void check_not_capturing(c10::Device device, const char* reason);

}  // namespace paddle_rng::ops
