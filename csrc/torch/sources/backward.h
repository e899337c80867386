// Refuses the draws during backward that would give a wrong gradient.
//
// Such a draw is almost always a checkpoint's recomputation, which must repeat the numbers of its
// forward pass. A recomputation with a tape sees to that, and passes these checks.
#pragma once

#include <string>

#include "core/exported.h"

namespace paddle_rng::ops::backward {

// Throws during backward, unless the running autograd node has put back the source with this
// identity. It is for the sources that torch's checkpoint does not restore.
void refuse_in_backward(const void* source = nullptr);
void note_put_back(const void* source);

// For the global source, which a recomputation may have put back. It throws only if the running
// autograd node was made inside a block, since the forward pass then had the block's source.
void refuse_if_node_is_from_block();

// For a routed draw. It throws if the running autograd node is older than the last note_take_over
// of its thread, since the forward pass then had torch's own numbers.
void refuse_if_node_is_from_before_take_over();
void note_take_over();

// Records whether this thread is in a block, and so which of its autograd nodes were made in one.
void note_whether_in_block(bool is_inside);

// Enters or leaves pr.allow_draws_in_backward. Such blocks nest, and hold for all threads.
EXPORTED void allow_draws(bool allows);

// Adds to each refusal why torch's own checkpoint has no tape.
EXPORTED void explain_missing_tapes(const std::string& reason);

}  // namespace paddle_rng::ops::backward
