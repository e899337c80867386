// The three streams without torch's libraries, so that any compiler can build them for any machine.
//
//   draw_server STREAM SEED CARD_THREADS
//
// It is one generator. It answers each Order on its input with the bytes of that draw.
#include <cstdio>
#include <string>
#include <vector>

#include "launch/cpu/threads.h"
#include "streams/paddle_cpu/paddle_cpu.h"
#include "streams/paddle_gpu/paddle_gpu.h"
#include "streams/portable/portable.h"

using namespace paddle_rng;

// The real one runs on torch's threads.
void cpu::in_parallel(int64_t count, int64_t, c10::function_ref<void(int64_t, int64_t)> body) {
  if (count > 0) body(0, count);
}

// If it has an input, that follows it.
struct Order {
  int64_t distribution, dtype, count, bytes, has_input, low, last;
  Parameters parameters;
};

int main(int, char** arguments) {
  const std::string stream = arguments[1];
  const paddle_gpu::Setting card = {std::stoll(arguments[3]), false};
  GeneratorState state;
  state.seed(std::stoull(arguments[2]));
  Ticket ticket = {state.position};

  for (Order order; std::fread(&order, sizeof(order), 1, stdin) == 1; std::fflush(stdout)) {
    std::vector<char> input(order.has_input ? order.bytes : 0), output(order.bytes);
    if (std::fread(input.data(), 1, input.size(), stdin) != input.size()) return 1;
    const Arrays arrays = {c10::ScalarType(order.dtype), order.count, output.data(),
                           order.has_input ? input.data() : nullptr};
    const Draw draw = {Distribution(order.distribution),
                       order.parameters,
                       order.low,
                       order.last,
                       arrays,
                       {0, order.count}};
    if (stream == "portable") portable::draw_on_cpu(draw, ticket, portable::Domain::kGeneratorCall);
    if (stream == "paddle_cpu") paddle_cpu::draw_on_cpu(draw, state.twister);
    if (stream == "paddle_gpu") paddle_gpu::draw_on_cpu(draw, card, ticket);
    std::fwrite(output.data(), 1, output.size(), stdout);
  }
}
