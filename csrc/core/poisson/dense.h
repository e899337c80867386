#pragma once

#include "core/launch/draw.h"
#include "core/launch/ticket.h"
#include "core/portable/bits.h"

namespace paddle_rng::portable {

// For a dense draw of at most 32 bits an element.
void dense_poisson_on_cuda(const Draw& draw, const Ticket& ticket, const Seeder& seeder);

}  // namespace paddle_rng::portable
