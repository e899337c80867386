#include "ops/core/tape.h"

#include <torch/csrc/autograd/graph_task.h>

#include <atomic>

namespace paddle_rng::ops::tape {
namespace {

struct Frame {
  std::shared_ptr<Tape> tape;
  bool replay;
  size_t next = 0;
};

thread_local std::vector<Frame> frames;
std::atomic<int> backward_permits = 0;

// Frames after this one began inside it, and record what it replays.
auto innermost_replay() {
  return std::find_if(frames.rbegin(), frames.rend(), [](const Frame& f) { return f.replay; });
}

}  // namespace

void begin(std::shared_ptr<Tape> tape, bool replay) { frames.push_back({std::move(tape), replay}); }

void end() {
  TORCH_INTERNAL_ASSERT(!frames.empty());
  frames.pop_back();
}

bool is_recording() { return !frames.empty() && !frames.back().replay; }

bool is_replaying() { return innermost_replay() != frames.rend(); }

void record(const Entry& entry) {
  std::for_each(frames.rbegin(), innermost_replay(), [&](Frame& f) { f.tape->push_back(entry); });
}

std::optional<Entry> replay(Distribution distribution, int64_t count) {
  const auto frame = innermost_replay();
  if (frame == frames.rend()) return std::nullopt;
  const Tape& tape = *frame->tape;
  const size_t next = frame->next++;
  // Dropout draws a bare mask under a torch mode, from the same words.
  const auto family = [](Distribution d) {
    return d == Distribution::kDropoutMask ? Distribution::kDropout : d;
  };
  TORCH_CHECK(next < tape.size() && family(tape[next].distribution) == family(distribution) &&
                  tape[next].count == count,
              "draw ", next + 1,
              " of a pr.checkpoint recomputation is not the one that the "
              "forward pass made. The function must draw alike both times, and a selective policy "
              "must save all of its draws or none");
  record(tape[next]);
  return tape[next];
}

uint64_t take_word(c10::function_ref<uint64_t()> draw) {
  if (const auto entry = replay(Distribution::kKey, 0)) return entry->word;
  check_not_in_backward();
  const uint64_t word = draw();
  record({.kind = Entry::kWord, .distribution = Distribution::kKey, .word = word});
  return word;
}

void check_not_in_backward() {
  TORCH_CHECK(torch::autograd::get_current_graph_task_id() == -1 || backward_permits > 0,
              "a generator that torch does not restore was drawn from during backward. If this is "
              "a recomputation, its numbers would differ and the gradient would be wrong: use "
              "pr.checkpoint (paddle_rng.checkpoint) in place of torch.utils.checkpoint, or pass "
              "key=. If the draw is deliberate, as in a hook, put it under "
              "pr.allow_draws_in_backward()");
}

void allow_in_backward(bool allow) { backward_permits += allow ? 1 : -1; }

}  // namespace paddle_rng::ops::tape
