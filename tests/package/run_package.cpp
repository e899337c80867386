// Runs an AOTInductor package without Python.
//
//   main PACKAGE DEVICE SOURCE
//
// SOURCE is a stream, "torch" or "torch's cpu". It prints the results of two calls, exactly.
#include <ATen/Context.h>
#include <ATen/ops/full.h>
#include <paddle_rng.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <cstdio>

int main(int, char** arguments) {
  torch::inductor::AOTIModelPackageLoader model(arguments[1]);
  const std::string source = arguments[3];
  for (const int seed : {3, 4}) paddle_rng::set_random_seed_generator("for C++", seed);
  paddle_rng::seed(-5, "portable");
  at::manual_seed(-5);
  if (source.starts_with("torch")) {
    paddle_rng::follow_torch(source != "torch");
  } else {
    paddle_rng::seed(-5, source, std::array<int64_t, 2>{1, 256});
  }
  for (int call = 0; call < 2; ++call) {
    const at::Tensor x = at::full({1031}, 9.0f, at::Device(arguments[2]));
    for (const at::Tensor& result : model.run({x})) {
      const at::Tensor values = result.to(at::kCPU, at::kDouble);
      for (int64_t i = 0; i < values.numel(); ++i) std::printf("%a\n", values[i].item<double>());
    }
  }
}
