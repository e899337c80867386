// Launches attention's Triton kernels. Python compiles each variant once, and has no part in the
// later launches, where it would leave the GPU waiting.
#pragma once

#include <ATen/core/Tensor.h>

#include <variant>

#include "core/exported.h"

namespace paddle_rng::ops::triton {

// A kernel is compiled for the *kinds* of its arguments. To Python a kind is Triton's name of the
// type, with ":n" if n divides the value, or else it is "1" for that constant.
struct Argument {
  enum Type : char { kPointer, kInt32, kInt64, kFloat, kOne };

  Argument(const at::Tensor& tensor);
  Argument(double number);
  Argument(int64_t size);  // It is below 2^31, and causes no further variant.
  Argument(int size) : Argument(int64_t{size}) {}
  static Argument stride(int64_t stride, bool is_in_tile);
  static Argument often_one(int64_t size);

  Type type;
  bool is_aligned = false;
  const at::Tensor* tensor = nullptr;
  union {
    const void* pointer;
    int64_t integer;
    float real;
  };
};

// One parameter of a kernel: None, a value, or a tuple.
using Parameter = c10::SmallVector<Argument, 8>;

// The first fields of Plan, in paddle_rng/_attention/compilation.py.
using Facts = std::tuple<int64_t, bool, bool, bool>;

// There is a program for each tile of so many copies of so many rows and keys.
using Extents = std::array<int64_t, 3>;

struct Kernel {
  std::string cubin, name;
  int threads, shared_bytes, scratch_bytes, rows, keys;
  std::vector<int> parameter_bytes;
  void* function = nullptr;
};

template <class T>
using ByParameter = std::vector<std::vector<T>>;
using Value = std::variant<at::Tensor, int64_t, double>;

// The package sets these when it is imported. It compiles for CUDA, and interprets on the CPU.
struct Hooks {
  std::function<Kernel(c10::Device, const char* name, const ByParameter<std::string>& kinds, Facts)>
      compile;
  std::function<void(const char* name, const ByParameter<Value>&, Facts, Extents)> interpret;
};
EXPORTED extern Hooks& python;

// The first argument is a tensor on the current device.
void launch(const char* name, c10::ArrayRef<Parameter> parameters, Facts facts, Extents extents);

}  // namespace paddle_rng::ops::triton
