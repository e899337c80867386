#include "torch/sources/tape.h"

#include <atomic>

#include "torch/private_api/internals.h"
#include "torch/sources/torch_generator.h"

namespace paddle_rng::ops::tape {
namespace {

struct Borrowed {
  at::Generator generator;
  at::Tensor state;  // When the replay began.
  bool is_on_track = false;
};

struct Frame {
  std::shared_ptr<Tape> tape;
  bool replay;
  size_t next = 0;
  std::vector<Borrowed> borrowed;

  auto find(const at::Generator& generator) {
    return std::ranges::find(borrowed, generator, &Borrowed::generator);
  }
};

thread_local std::vector<Frame> frames;
std::atomic<int> backward_permits = 0;

// Frames after this one began inside it, and record what it replays.
auto innermost_replay() {
  return std::find_if(frames.rbegin(), frames.rend(), [](const Frame& f) { return f.replay; });
}

// Before our first draw from a generator, nothing here can put it where the forward pass found it.
// So either something else has, or nothing may have drawn from it.
void move_as_recorded(Borrowed& borrowed, const Entry& entry) {
  if (!std::exchange(borrowed.is_on_track, true)) {
    const at::Tensor now = state_of(entry.generator);
    TORCH_CHECK(are_equal_states(now, entry.before) || are_equal_states(now, borrowed.state),
                "in a pr.checkpoint recomputation, one of torch's operators drew from a "
                "torch.Generator that nothing had restored, so the gradient would be wrong. Seed "
                "it inside the function or, for torch's default one, keep preserve_rng_state=True");
  }
  set_state_of(entry.generator, entry.after);
}

// A draw takes its key first where it needs a gradient, which may be in one of the passes only.
bool agree(Use first, Use second) {
  return first == second || (first == kForKey && second.domain != 0) ||
         (second == kForKey && first.domain != 0);
}

}  // namespace

void begin(std::shared_ptr<Tape> tape, bool replay) {
  Frame frame = {std::move(tape), replay};
  if (replay) {
    scope::enter(frame.tape->scope);
  } else if (const Scope* scope = scope::current()) {
    frame.tape->scope = *scope;
  }
  for (const Entry& entry : frame.tape->entries) {
    if (entry.generator.defined() && frame.find(entry.generator) == frame.borrowed.end()) {
      frame.borrowed.push_back({entry.generator, state_of(entry.generator)});
    }
  }
  frames.push_back(std::move(frame));
}

// After an exception, torch may end a forward pass late, when the traceback is dropped.
void end(const std::shared_ptr<Tape>& tape) {
  const auto found = std::find_if(frames.rbegin(), frames.rend(),
                                  [&](const Frame& frame) { return frame.tape == tape; });
  if (found == frames.rend()) return;
  const Frame frame = std::move(*found);
  frames.erase(std::next(found).base());
  if (frame.replay) scope::leave();
  for (const Borrowed& each : frame.borrowed) set_state_of(each.generator, each.state);
}

bool is_recording() { return !frames.empty() && !frames.back().replay; }

bool is_replaying() { return innermost_replay() != frames.rend(); }

void record(const Entry& entry) {
  std::for_each(frames.rbegin(), innermost_replay(),
                [&](Frame& f) { f.tape->entries.push_back(entry); });
}

std::optional<Entry> replay(Use use) {
  const auto frame = innermost_replay();
  if (frame == frames.rend()) return std::nullopt;
  const std::vector<Entry>& tape = frame->tape->entries;
  const size_t next = frame->next++;
  TORCH_CHECK(next < tape.size() && agree(tape[next].use, use), "draw ", next + 1,
              " of a pr.checkpoint recomputation is not the one that the "
              "forward pass made. The function must draw alike both times, and a selective policy "
              "must save all of its draws or none");
  if (tape[next].generator.defined())
    move_as_recorded(*frame->find(tape[next].generator), tape[next]);
  record(tape[next]);
  return tape[next];
}

uint64_t take_word(FunctionRef<uint64_t()> draw) {
  if (const auto entry = replay(kForWord)) return entry->word;
  check_not_in_backward();
  const uint64_t word = draw();
  record({.kind = Entry::kWord, .use = kForWord, .word = word});
  return word;
}

void check_not_in_backward() {
  TORCH_CHECK(!is_in_backward() || backward_permits > 0,
              "a generator that torch does not restore was drawn from during backward. If this is "
              "a recomputation, its numbers would differ and the gradient would be wrong: use "
              "pr.checkpoint (paddle_rng.checkpoint) in place of torch.utils.checkpoint, or pass "
              "key=. If the draw is deliberate, as in a hook, put it under "
              "pr.allow_draws_in_backward()");
}

void check_scope_is_not_lost() {
  TORCH_CHECK(backward_permits > 0 || !scope::has_lost_scope(),
              "a draw during backward belongs to a forward pass inside pr.per_sample or pr.use. If "
              "it is a recomputation, its numbers would differ and the gradient would be wrong: "
              "use torch.utils.checkpoint or pr.checkpoint, or enter per_sample inside the "
              "recomputed function. If the draw is deliberate, as in a hook, put it under "
              "pr.allow_draws_in_backward()");
}

void allow_in_backward(bool allow) { backward_permits += allow ? 1 : -1; }

}  // namespace paddle_rng::ops::tape
