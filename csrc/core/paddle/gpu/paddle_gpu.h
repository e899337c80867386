// Paddle 3.3.1's numbers on an NVIDIA or an AMD card, which are the streams paddle_gpu and
// paddle_hip. They come from Philox, and from minstd for per-op seeds.
#pragma once

#include "core/launch/ticket.h"
#include "core/paddle/draw.h"

namespace paddle_rng::paddle::gpu_stream {

// Throws if the stream has no answer for this draw.
void check(const Draw& draw, bool knows_card);

void draw_on_cpu(const Draw& draw, Ticket& ticket);
void draw_on_cuda(const Draw& draw, Ticket& ticket);

}  // namespace paddle_rng::paddle::gpu_stream
