// The stack of sources. The global source is at its bottom, and each pr.use or pr.per_sample block
// is an entry above it. A draw that names no source uses the top.
//
// Each thread and each asyncio task has its own stack, which paddle_rng/_sources/stack.py keeps.
#pragma once

#include <mutex>

#include "torch/sources/source.h"

namespace paddle_rng::ops::stack {

class EXPORTED Block {
 public:
  enum Opener {
    kProgram,
    kTape,   // A checkpoint's recomputation.
    kState,  // torch.set_rng_state, during backward. The block cannot outlast that backward.
  };

  // With no source, it stands for the global one, and so hides the blocks below.
  Block(SourcePtr source, Opener opener);

  SourcePtr source() const;
  void set_source(SourcePtr source);

  // Any thread may end a block. It stays on the stacks that hold it, and is passed over.
  void end();
  bool is_open() const;

  const bool has_source;
  const Opener opener;
  const int backward_pass;  // current_backward_pass(), on entering.

 private:
  const int forks_;
  std::atomic<bool> has_ended_ = false;
  mutable std::mutex mutex_;
  SourcePtr source_;
};

using BlockPtr = std::shared_ptr<Block>;
using Blocks = std::vector<std::weak_ptr<Block>>;  // From the bottom up.

// Gives the running thread's or task's blocks. It is null until a program enters its first block.
EXPORTED extern std::atomic<const Blocks& (*)()> read_blocks;

// The block whose source is at the top, or null for the global source. Backward ignores the blocks
// that were entered before it began, since on a GPU it runs in another thread.
//
// It also calls backward::note_whether_in_block, so call it before and after a stack changes.
EXPORTED BlockPtr block_in_force();

// The source of a draw on `device` that names none.
EXPORTED SourcePtr top(c10::Device device = c10::kCPU);

inline bool is_per_sample() { return top()->role == Source::kPerSample; }

}  // namespace paddle_rng::ops::stack
