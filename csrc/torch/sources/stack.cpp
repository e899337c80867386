#include "torch/sources/stack.h"

#include <pthread.h>

#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"
#include "torch/sources/global_source.h"
#include "torch/sources/tape.h"

namespace paddle_rng::ops::stack {
namespace {

// A fork ends every block in the child. A worker would otherwise repeat its parent's numbers.
int forks_so_far = 0;
[[maybe_unused]] const int stack_fork_hook =
    pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });

BlockPtr latest_open(const Blocks& blocks) {
  for (auto each = blocks.rbegin(); each != blocks.rend(); ++each) {
    if (BlockPtr block = each->lock(); block && block->is_open()) return block;
  }
  return nullptr;
}

}  // namespace

std::atomic<const Blocks& (*)()> read_blocks = nullptr;

Block::Block(SourcePtr source, Opener opener)
    : has_source(source),
      opener(opener),
      backward_pass(current_backward_pass()),
      forks_(forks_so_far),
      source_(std::move(source)) {}

// source() and set_source() lock only while the block is open, as a fork may leave the mutex held.
SourcePtr Block::source() const {
  if (!is_open()) return nullptr;
  const std::lock_guard lock(mutex_);
  return source_;
}

void Block::set_source(SourcePtr source) {
  if (!is_open()) return;
  const std::lock_guard lock(mutex_);
  source_.swap(source);  // Freeing the old one may need the GIL, so that happens after the lock.
}

void Block::end() {
  block_in_force();
  set_source(nullptr);
  has_ended_ = true;
  block_in_force();
}

bool Block::is_open() const {
  return !has_ended_ && forks_ == forks_so_far &&
         (opener != kState || current_backward_pass() != -1);
}

BlockPtr block_in_force() {
  const auto read = read_blocks.load();
  if (!read) return nullptr;
  BlockPtr block = latest_open(read());
  const int pass = current_backward_pass();
  if (block && (!block->has_source || (pass != -1 && pass != block->backward_pass)))
    block = nullptr;
  backward::note_whether_in_block(block != nullptr);
  return block;
}

SourcePtr top(c10::Device device) {
  const BlockPtr block = block_in_force();
  TORCH_CHECK(!block || block->opener != Block::kTape || tape::is_replaying(),
              "a checkpointed function inside pr.use or pr.per_sample drew in another thread, "
              "where its recomputation cannot repeat the numbers. Draw in its own, or pass key=");
  const SourcePtr source = block ? block->source() : nullptr;
  return source ? source : global::source(device);
}

}  // namespace paddle_rng::ops::stack
