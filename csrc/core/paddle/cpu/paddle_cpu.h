// Paddle 3.3.1's numbers on the CPU: mt19937_64 through the distributions of libstdc++ 11.
#pragma once

#include "core/launch/ticket.h"
#include "core/paddle/draw.h"

namespace paddle_rng::paddle::cpu_stream {

// Throws if the stream has no answer for this draw.
void check(const Draw& draw);

// Whether the numbers depend on the host's log, exp, erf or lgamma.
bool needs_host(Distribution distribution);

void draw_on_cpu(const Draw& draw, Twister& engine);
// The Poisson case of draw_on_cpu. It refuses rates at which Paddle hangs.
void fill_poisson(const Arrays& arrays, Twister& engine);

// `engine` is in device memory. If it is null, a private engine takes the ticket's seed.
void draw_on_cuda(const Draw& draw, Twister* engine, const Ticket& ticket);

}  // namespace paddle_rng::paddle::cpu_stream
