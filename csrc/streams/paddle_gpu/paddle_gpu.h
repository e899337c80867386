// Paddle 3.3.1's numbers on an NVIDIA card: cuRAND's Philox, and minstd for per-op seeds.
//
// This folder exists to reproduce them, statistical faults included. A change that moves a bit is a
// bug, even an improvement.
#pragma once

#include "launch/ticket.h"
#include "streams/draw.h"

namespace paddle_rng::paddle_gpu {

struct Setting {
  int64_t threads;  // How many the card runs at once, in whole blocks of 256. Zero if unknown.
  bool per_op_seed;
};

// Throws if the stream has no answer for this draw.
void check(const Draw& draw, bool knows_card, bool per_op_seed);

void draw_on_cpu(const Draw& draw, Setting setting, Ticket& ticket);
void draw_on_cuda(const Draw& draw, Setting setting, Ticket& ticket);

}  // namespace paddle_rng::paddle_gpu
