// The portable stream: the same bits on every device. Its numbers are frozen.
#pragma once

#include "launch/ticket.h"
#include "streams/draw.h"
#include "streams/portable/bits.h"

namespace paddle_rng::portable {

// Throws if the stream has no answer for this draw.
void check(const Draw& draw);

// The key is key_at(the ticket's position, origin). A draw takes one step of the offset.
void draw_on_cpu(const Draw& draw, Ticket& ticket, Domain origin);
void draw_on_cuda(const Draw& draw, Ticket& ticket, Domain origin);

// children[i] = derive(parents[i], domain, data[i])
void derive_on_cpu(const Key* parents, const int64_t* data, Domain domain, int64_t count,
                   Key* children);
void derive_on_cuda(const Key* parents, const int64_t* data, Domain domain, int64_t count,
                    Key* children);

}  // namespace paddle_rng::portable
