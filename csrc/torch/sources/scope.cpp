#include "torch/sources/scope.h"

#include <ATen/ops/empty.h>
#include <pthread.h>

#include <deque>

#include "torch/operators/keys.h"
#include "torch/private_api/internals.h"

namespace paddle_rng::ops {

portable::Key SampleKeys::of_place(uint64_t place) const {
  return portable::derive(key_, portable::Origin::kSplit, place);
}

at::Tensor SampleKeys::of_rows(int64_t rows, c10::Device device) {
  const std::lock_guard lock(mutex_);
  at::Tensor& keys = known_rows_[current_stream_of(device)][rows];
  if (keys.defined()) return keys;

  const Unobserved unobserved;
  // A copy from the host need not wait for the device.
  const auto near = [&](const at::Tensor& t) { return t.to(device, at::kLong, t.is_cpu()); };
  const auto tensor_of = [&](portable::Key key) {
    const at::Tensor words = at::empty({2}, at::kLong);
    *static_cast<portable::Key*>(words.mutable_data_ptr()) = key;
    return near(words);
  };
  const int64_t samples = ids_.numel();
  if (samples == 0 || rows % samples != 0) {
    if (rows > 0)
      TORCH_WARN(
          "pr.per_sample: a draw ignores the ids, as its first axis is not a multiple of their "
          "number. That is right only for noise that a whole batch shares. Pass the ids of the "
          "batch in hand, and put the batch first");
    return keys = split_key(tensor_of(of_place(0)), rows);
  }
  const at::Tensor of_samples = derive_keys(tensor_of(key_), near(ids_), portable::Origin::kFoldIn);
  return keys = split_key(of_samples, rows / samples).view({rows, 2});
}

namespace scope {
namespace {

struct Entered {
  Scope scope;
  int backward_pass;
  NodeNumber first_node;
};

thread_local std::vector<Entered> entered;

// The autograd nodes that the latest scopes made.
constexpr size_t kRemembered = 4096;
std::mutex spans_mutex;
std::deque<std::pair<NodeNumber, NodeNumber>> spans;

// A worker that is forked inside a scope would repeat its parent's numbers.
[[maybe_unused]] const int scope_fork_hook = pthread_atfork(nullptr, nullptr, [] {
  new (&entered) decltype(entered);
  new (&spans_mutex) std::mutex;
  new (&spans) decltype(spans);
});

bool is_empty(const Scope& scope) { return !scope.generator && !scope.samples; }

bool is_in_force() {
  return !entered.empty() && entered.back().backward_pass == current_backward_pass();
}

}  // namespace

void enter(Scope scope) {
  const NodeNumber first = next_node_number();
  if (!is_empty(scope)) {
    const std::lock_guard lock(spans_mutex);
    spans.push_back({first, {first.thread, UINT64_MAX}});
    if (spans.size() > kRemembered) spans.pop_front();
  }
  entered.push_back({std::move(scope), current_backward_pass(), first});
}

void leave() {
  if (entered.empty()) return;  // It was entered before a fork.
  const Entered last = std::move(entered.back());
  entered.pop_back();
  if (is_empty(last.scope)) return;
  const std::lock_guard lock(spans_mutex);
  const std::pair open(last.first_node, NodeNumber{last.first_node.thread, UINT64_MAX});
  const auto span = std::find(spans.rbegin(), spans.rend(), open);
  if (span != spans.rend()) span->second = next_node_number();
}

Scope* current() {
  return is_in_force() && !is_empty(entered.back().scope) ? &entered.back().scope : nullptr;
}

bool has_lost_scope() {
  const std::optional<NodeNumber> node = running_node_number();
  if (!node || is_in_force()) return false;
  const std::lock_guard lock(spans_mutex);
  return std::ranges::any_of(spans,
                             [&](auto span) { return span.first <= *node && *node < span.second; });
}

}  // namespace scope
}  // namespace paddle_rng::ops
