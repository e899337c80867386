#include "torch/sources/stack.h"

#include <pthread.h>

#include "torch/private_api/internals.h"
#include "torch/sources/backward.h"
#include "torch/sources/global_source.h"

namespace paddle_rng::ops::stack {
namespace {

// Null until the first block, so that a program without blocks never asks Python.
std::atomic<const Keeper*> current_keeper = nullptr;

// A fork ends every block in the child. A worker would otherwise repeat its parent's numbers.
int forks_so_far = 0;
[[maybe_unused]] const int stack_fork_hook =
    pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });

BlockPtr first_open(BlockPtr block) {
  while (block && (block->has_ended || block->forks != forks_so_far)) block = block->below;
  return block;
}

BlockPtr latest_open() { return first_open(current_keeper.load()->get()); }

}  // namespace

BlockPtr block_in_force() {
  if (!current_keeper) return nullptr;
  BlockPtr block = latest_open();
  if (block && (!block->source || block->backward_pass != current_backward_pass())) block = nullptr;
  backward::note_whether_in_block(block != nullptr);
  return block;
}

// enter() and leave() call block_in_force() only so that it calls note_whether_in_block.
BlockPtr enter(std::function<SourcePtr()> source, const Keeper& keeper) {
  current_keeper = &keeper;
  block_in_force();
  const BlockPtr block(
      new Block{std::move(source), latest_open(), current_backward_pass(), forks_so_far});
  keeper.set(block);
  block_in_force();
  return block;
}

bool leave(const BlockPtr& block) {
  block_in_force();
  const bool is_in_order = latest_open() == block || !is_on_this_stack(block);
  block->has_ended = true;
  current_keeper.load()->set(latest_open());
  block_in_force();
  return is_in_order;
}

bool is_on_this_stack(const BlockPtr& block) {
  BlockPtr each = latest_open();
  while (each && each != block) each = first_open(each->below);
  return each != nullptr;
}

SourcePtr top(c10::Device device) {
  const BlockPtr block = block_in_force();
  return block ? block->source() : global::source(device);
}

}  // namespace paddle_rng::ops::stack
