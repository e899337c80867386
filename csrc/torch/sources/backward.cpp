#include "torch/sources/backward.h"

#include <pthread.h>

#include <map>
#include <mutex>

#include "torch/private_api/internals.h"
#include "torch/sources/tape.h"

namespace paddle_rng::ops::backward {
namespace {

constexpr const char* kIfDeliberate =
    "If the draw is deliberate, as in a hook, put it under pr.allow_draws_in_backward()";

std::atomic<int> permits = 0;  // The open blocks of pr.allow_draws_in_backward.

// The identity of a source that was put back, and the backward pass and the node that did so.
using PutBack = std::tuple<const void*, int, uint64_t>;
thread_local std::optional<PutBack> last_put_back;

PutBack put_back_now(const void* source) {
  return {source, current_backward_pass(), running_node_number().value_or(NodeNumber()).number};
}

// The numbers of the autograd nodes that a thread made inside blocks.
struct Span {
  uint64_t first, end;
};

// Beyond this many, a thread's older half becomes one span. That bounds the memory and forgets no
// block: at worst it refuses a draw for a node that was made between two blocks, long ago.
constexpr size_t kMostSpans = 8192;

std::mutex mutex;  // For the next three.
std::map<uint64_t, std::vector<Span>> spans_by_thread;
std::string missing_tapes;
NodeNumber at_take_over;

[[maybe_unused]] const int spans_fork_hook =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

void open_span(std::vector<Span>& spans, uint64_t first) {
  if (spans.size() == kMostSpans) {
    spans.front().end = spans[kMostSpans / 2].end;
    spans.erase(spans.begin() + 1, spans.begin() + kMostSpans / 2 + 1);
  }
  spans.push_back({first, UINT64_MAX});
}

void close_span(NodeNumber now) {
  std::vector<Span>& spans = spans_by_thread[now.thread];
  spans.back().end = now.number;
  if (spans.back().first == now.number) spans.pop_back();
  if (spans.empty()) spans_by_thread.erase(now.thread);
}

bool was_made_in_block(NodeNumber node) {
  const auto found = spans_by_thread.find(node.thread);
  return found != spans_by_thread.end() && std::ranges::any_of(found->second, [&](Span span) {
           return span.first <= node.number && node.number < span.end;
         });
}

}  // namespace

void note_put_back(const void* source) { last_put_back = put_back_now(source); }

void refuse_in_backward(const void* source) {
  if (current_backward_pass() == -1 || permits > 0 || tape::is_replaying() ||
      last_put_back == put_back_now(source))
    return;
  const std::lock_guard lock(mutex);
  TORCH_CHECK(false,
              "a generator that torch does not restore was drawn from during backward. If this is "
              "a recomputation, its numbers would differ and the gradient would be wrong: use "
              "pr.checkpoint (paddle_rng.checkpoint) for it, or pass key=. ",
              kIfDeliberate, missing_tapes);
}

void refuse_if_node_is_from_block() {
  const std::optional<NodeNumber> node = running_node_number();
  if (!node || permits > 0 || tape::is_replaying()) return;
  const std::lock_guard lock(mutex);
  TORCH_CHECK(!was_made_in_block(*node),
              "a draw during backward belongs to a forward pass inside pr.per_sample or pr.use. If "
              "it is a recomputation, its numbers would differ and the gradient would be wrong: "
              "use torch.utils.checkpoint or pr.checkpoint, or enter per_sample inside the "
              "recomputed function. ",
              kIfDeliberate, missing_tapes);
}

void note_take_over() {
  const std::lock_guard lock(mutex);
  at_take_over = next_node_number();
}

void refuse_if_node_is_from_before_take_over() {
  const std::optional<NodeNumber> node = running_node_number();
  if (!node || permits > 0) return;
  const std::lock_guard lock(mutex);
  TORCH_CHECK(node->thread != at_take_over.thread || node->number >= at_take_over.number,
              "a draw during backward belongs to a forward pass from before pr.take_over_torch. If "
              "it is a recomputation, the gradient would be wrong: take torch over first. ",
              kIfDeliberate);
}

void note_whether_in_block(bool is_inside) {
  thread_local struct {
    bool is_inside = false, had_hooks = false;
    uint64_t number = 0;
  } last;
  const NodeNumber now = next_node_number();
  const auto then =
      std::exchange(last, {is_inside, is_inside && has_saved_tensor_hooks(), now.number});
  if (is_inside == then.is_inside) return;
  const std::lock_guard lock(mutex);
  if (is_inside) return open_span(spans_by_thread[now.thread], then.number);
  // The thread may have left the block long ago, as when its task ended. A checkpoint's node comes
  // before its draws, so the span can end at the last draw, unless hooks do the recomputing.
  close_span({now.thread, then.had_hooks ? now.number : then.number});
}

void allow_draws(bool allows) { permits += allows ? 1 : -1; }

void explain_missing_tapes(const std::string& reason) {
  const std::lock_guard lock(mutex);
  missing_tapes = ". " + reason;
}

}  // namespace paddle_rng::ops::backward
