#include "torch/attention/triton.h"

#include <ATen/ops/empty.h>

#include <mutex>

#include "core/math/exact.h"
#include "core/with_cuda.h"
#include "torch/attention/driver.h"

namespace paddle_rng::ops::triton {
namespace {

std::string kind_of(const Argument& argument) {
  static const std::map<at::ScalarType, std::string> kElements = {
      {at::kHalf, "fp16"}, {at::kBFloat16, "bf16"}, {at::kFloat, "fp32"}, {at::kInt, "i32"}};
  if (argument.tensor) {
    return "*" + kElements.at(argument.tensor->scalar_type()) + (argument.is_aligned ? ":16" : "");
  }
  const char* type = std::array{"", "i32", "i64", "fp32", "1"}[argument.type];
  return c10::str(type, argument.is_aligned ? ":8" : "");
}

Value value_of(const Argument& argument) {
  if (argument.tensor) return *argument.tensor;
  return argument.type == Argument::kFloat ? Value(double{argument.real}) : argument.integer;
}

template <class T>
ByParameter<T> for_each_argument(c10::ArrayRef<Parameter> parameters, T (*of)(const Argument&)) {
  ByParameter<T> results;
  for (const Parameter& parameter : parameters) {
    std::ranges::transform(parameter, std::back_inserter(results.emplace_back()), of);
  }
  return results;
}

// Triton passes each argument that is no constant, and then pointers of its own.
void check_parameters(const Kernel& kernel, c10::ArrayRef<Parameter> parameters) {
  std::vector<int> expected;
  for (const Parameter& parameter : parameters) {
    for (const Argument& argument : parameter) {
      if (argument.type == Argument::kOne) continue;
      expected.push_back(argument.tensor || argument.type == Argument::kInt64 ? 8 : 4);
    }
  }
  expected.insert(expected.end(), 2, sizeof(void*));
  TORCH_CHECK(kernel.parameter_bytes == expected,
              "paddle_rng cannot launch the kernels of this version of Triton. Install a newer "
              "paddle_rng, or call pr.take_over_torch(attention=\"torch\")");
}

const Kernel& kernel_for(c10::Device device, const char* name, c10::ArrayRef<Parameter> parameters,
                         Facts facts) {
  static auto& kernels = *new std::unordered_map<std::string, Kernel>;  // Threads outlive statics.
  static std::mutex mutex;
  const auto [width, is_causal, folds_top, has_descriptors] = facts;
  std::string variant = name;
  variant += {char(device.index()), char(width), is_causal, folds_top, has_descriptors};
  for (const Parameter& parameter : parameters) {
    variant += char(parameter.size());
    for (const Argument& argument : parameter) {
      variant += char(2 * argument.type + argument.is_aligned);
      if (argument.tensor) variant += char(argument.tensor->scalar_type());
    }
  }
  if (const std::lock_guard lock(mutex); kernels.contains(variant)) return kernels[variant];
  Kernel kernel = python.compile(device, name, for_each_argument(parameters, kind_of), facts);
  check_parameters(kernel, parameters);
  if constexpr (kWithCuda) {
    kernel.function = cuda::load_kernel(kernel.cubin, kernel.name, kernel.shared_bytes);
  }
  const std::lock_guard lock(mutex);
  return kernels.emplace(variant, std::move(kernel)).first->second;
}

}  // namespace

Argument::Argument(const at::Tensor& tensor)
    : type(kPointer), tensor(&tensor), pointer(tensor.const_data_ptr()) {
  is_aligned = reinterpret_cast<uintptr_t>(pointer) % 16 == 0;
}

Argument::Argument(double number) : type(kFloat), real(number) {}

Argument::Argument(int64_t size) : type(kInt32), integer(size) {
  TORCH_CHECK_VALUE(size <= INT32_MAX, "attention is too large for paddle_rng's kernels");
}

Argument Argument::often_one(int64_t size) {
  Argument argument(size);
  if (size == 1) argument.type = kOne;
  return argument;
}

// Offsets within a tile have the stride's type, and no tile has more than 256 rows or columns.
Argument Argument::stride(int64_t stride, bool is_in_tile) {
  Argument argument = often_one(std::min<int64_t>(stride, 2));
  argument.integer = stride;
  argument.is_aligned = stride % 8 == 0;
  if (!is_in_tile || stride > INT32_MAX / 512) argument.type = kInt64;
  return argument;
}

Hooks& python = *new Hooks;  // Never destroyed, since threads may outlive main.

void launch(const char* name, c10::ArrayRef<Parameter> parameters, Facts facts, Extents extents) {
  TORCH_CHECK(python.compile, "paddle_rng's attention kernels need its Python package");
  const at::Tensor& first = *parameters[0][0].tensor;
  if (!first.is_cuda()) {
    return python.interpret(name, for_each_argument(parameters, value_of), facts, extents);
  }
  const Kernel& kernel = kernel_for(first.device(), name, parameters, facts);
  const auto [copies, rows, keys] = extents;
  const int64_t programs = copies * math::ceil_div<int64_t>(rows, kernel.rows) *
                           math::ceil_div<int64_t>(keys, kernel.keys);
  TORCH_CHECK_VALUE(programs <= INT32_MAX, "attention is too large for paddle_rng's kernels");
  c10::SmallVector<const void*, 64> addresses;
  for (const Parameter& parameter : parameters) {
    for (const Argument& argument : parameter) {
      if (argument.type != Argument::kOne) addresses.push_back(&argument.pointer);
    }
  }
  at::Tensor scratch;  // The descriptors lie there.
  if (kernel.scratch_bytes > 0) {
    scratch = at::empty({programs * kernel.scratch_bytes}, first.options().dtype(at::kByte));
  }
  const void* const own[] = {scratch.defined() ? scratch.const_data_ptr() : nullptr, nullptr};
  addresses.append({&own[0], &own[1]});
  if constexpr (kWithCuda) {
    cuda::launch_loaded(kernel.function, programs, kernel.threads, kernel.shared_bytes,
                        addresses.data());
  }
}

}  // namespace paddle_rng::ops::triton
