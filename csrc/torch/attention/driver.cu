#include <c10/util/Exception.h>
#include <cuda.h>
#include <dlfcn.h>

#include "core/host.cuh"
#include "torch/attention/driver.h"

// Linking to the driver would keep the library from loading on a machine without a GPU.
#define CALL_DRIVER(name, ...)                                                              \
  {                                                                                         \
    static const auto call =                                                                \
        reinterpret_cast<decltype(name)*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name)); \
    const CUresult error = call(__VA_ARGS__);                                               \
    TORCH_CHECK(error == CUDA_SUCCESS, #name ": ", cudaGetErrorString(cudaError_t(error))); \
  }

namespace paddle_rng::cuda {
namespace {

// A thread that has only allocated from torch's cache has no context yet.
void make_context_current() { host::check(cudaSetDevice(host::device())); }

}  // namespace

void* load_kernel(const std::string& cubin, const std::string& name, int shared_bytes) {
  make_context_current();
  CUmodule module;
  CUfunction kernel;
  CALL_DRIVER(cuModuleLoadData, &module, cubin.data());
  CALL_DRIVER(cuModuleGetFunction, &kernel, module, name.c_str());
  CALL_DRIVER(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              shared_bytes);
  return kernel;
}

void launch_loaded(void* kernel, unsigned blocks, unsigned threads, unsigned shared_bytes,
                   const void** arguments) {
  make_context_current();
  CALL_DRIVER(cuLaunchKernel, CUfunction(kernel), blocks, 1, 1, threads, 1, 1, shared_bytes,
              host::stream(), const_cast<void**>(arguments), nullptr);
}

}  // namespace paddle_rng::cuda
