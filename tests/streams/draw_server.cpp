// The streams without torch, so that any compiler can build them for any machine.
//
//   draw_server STREAM SEED CARD_THREADS
//
// It is one generator. It answers each Order on its input with the bytes of that draw.
#include <cstdio>
#include <string>
#include <vector>

#include "core/host.h"
#include "core/paddle/cpu/paddle_cpu.h"
#include "core/paddle/gpu/paddle_gpu.h"
#include "core/portable/distribution.h"

using namespace paddle_rng;

void host::refuse(const std::string& message) { throw std::invalid_argument(message); }
int64_t host::thread_count() { return 1; }
void host::on_each_thread(int64_t, FunctionRef<void(int64_t)> task) { task(0); }

// Its inputs follow it, each as long as the output.
struct Order {
  char distribution[24], dtype[16];
  int64_t count, inputs;
  Scalars scalars;
};

Dtype dtype_named(const std::string& name) {
  int number = 0;
  while (name != name_of(Dtype(number))) ++number;
  return Dtype(number);
}

int main(int, char** arguments) {
  const std::string stream = arguments[1];
  GeneratorState state;
  state.seed(std::stoull(arguments[2]));
  Ticket ticket = {state.position};

  for (Order order; std::fread(&order, sizeof(order), 1, stdin) == 1; std::fflush(stdout)) {
    const portable::Distribution& distribution = portable::distribution_named(order.distribution);
    const Dtype dtype = dtype_named(order.dtype);
    std::vector<char> output(order.count * size_of(dtype)), inputs(order.inputs * output.size());
    if (std::fread(inputs.data(), 1, inputs.size(), stdin) != inputs.size()) return 1;
    const Arrays arrays = {dtype, order.count, output.data(), inputs.data()};

    Draw draw = Draw::of(arrays);
    draw.scalars = order.scalars;
    for (int i = 0; i < order.inputs; ++i)
      draw.array[kParameter + i] = {&inputs[i * output.size()], dtype};
    const double* scalars = order.scalars.real + order.inputs;
    paddle::Draw of_paddle = {distribution.paddle,      {},     order.scalars.integer[0],
                              order.scalars.integer[1], arrays, std::stoll(arguments[3])};
    of_paddle.is_hip = stream == "paddle_hip";
    if (stream != "portable")
      std::copy_n(scalars, of_paddle.parameters.size(), of_paddle.parameters.begin());

    if (stream == "portable")
      distribution.on_cpu(draw, ticket.take(1), portable::Origin::kGeneratorCall);
    if (stream == "paddle_cpu") paddle::cpu_stream::draw_on_cpu(of_paddle, state.twister);
    if (stream == "paddle_gpu" || of_paddle.is_hip)
      paddle::gpu_stream::draw_on_cpu(of_paddle, ticket);
    std::fwrite(output.data(), 1, output.size(), stdout);
  }
}
