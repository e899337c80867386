// The stack of sources. The global source is at its bottom, and each pr.use or pr.per_sample block
// is an entry above it. A draw that names no source uses the top.
//
// Each thread and each asyncio task has its own stack, so the binding keeps the latest block in a
// Python context variable. Tasks may share a stack's lower blocks, so those are a linked list.
#pragma once

#include <functional>

#include "torch/sources/source.h"

namespace paddle_rng::ops::stack {

struct Block {
  // Called at each draw, since a Generator may change its stream or device inside the block. It is
  // empty for a block that stands for the global source, and so hides the blocks below.
  std::function<SourcePtr()> source;
  std::shared_ptr<Block> below;
  int backward_pass, forks;  // current_backward_pass() and the count of forks, on entering.
  // Any thread may end a block. It stays in the lists that hold it, and is passed over.
  std::atomic<bool> has_ended = false;
};

using BlockPtr = std::shared_ptr<Block>;

// Where the latest block of this thread or task is kept.
struct Keeper {
  BlockPtr (*get)();
  void (*set)(const BlockPtr&);
};

EXPORTED BlockPtr enter(std::function<SourcePtr()> source, const Keeper& keeper);
// Ends the block. It returns false if a later block on this stack is still open.
EXPORTED bool leave(const BlockPtr& block);
EXPORTED bool is_on_this_stack(const BlockPtr& block);

// The block whose source is at the top, or null for the global source. Backward ignores the blocks
// that were entered before it began, since on a GPU it runs in another thread.
EXPORTED BlockPtr block_in_force();

// The source of a draw on `device` that names none.
EXPORTED SourcePtr top(c10::Device device = c10::kCPU);

inline bool is_per_sample() { return block_in_force() && top()->role == Source::kPerSample; }

}  // namespace paddle_rng::ops::stack
