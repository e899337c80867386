// Refuses the draws during backward that would give a wrong gradient.
//
// Such a draw is almost always a checkpoint's recomputation, which must repeat the numbers of its
// forward pass. One that has a tape does, and never gets here.
#pragma once

#include <string>

#include "core/exported.h"

namespace paddle_rng::ops::backward {

// For a draw from a source that torch's checkpoint does not restore.
void refuse_draw();

// For a draw from torch's default generator, which is restored. It is refused only if the running
// autograd node was made inside a block, since the forward pass then had the block's source.
void refuse_draw_of_lost_block();

// Says whether this thread is in a block now. The autograd nodes that it has made since the last
// call count as made inside one if either call says so.
void note_whether_in_block(bool is_inside);

// Calls nest, and hold for all threads.
EXPORTED void allow_draws(bool allows);

// Adds to each refusal why torch's own checkpoint has no tape.
EXPORTED void explain_missing_tapes(const std::string& reason);

}  // namespace paddle_rng::ops::backward
