// Kernel launches and the device facts that shape them.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <cstdlib>

#include "core/geometry.h"

namespace gpuops {

inline int tune(const char* name, int value) {  // TUNE
  const char* text = getenv(name);              // TUNE
  return text ? atoi(text) : value;             // TUNE
}  // TUNE

struct Grid {
  int64_t blocks;
  int threads = kBlockThreads;
  int64_t shared_bytes = 0;
};

// 0 if the device cannot be asked, in which case the launch that follows reports why.
inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&value, attribute, device);
  return value;
}

inline int max_shared_bytes() { return device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }
inline int multiprocessor_count() { return device_attribute(cudaDevAttrMultiProcessorCount); }

// Kernels that ask for more than the default use no static shared memory.
template <class... Params>
cudaError_t launch(void (*kernel)(Params...), Grid grid, cudaStream_t stream,
                   std::type_identity_t<Params>... params) {
  constexpr int kDefaultSharedBytes = 48 * 1024;
  if (grid.blocks > INT_MAX) return cudaErrorInvalidConfiguration;
  if (grid.shared_bytes > kDefaultSharedBytes) {
    // Always the maximum, so that threads launching different sizes cannot undo each other.
    const cudaError_t status = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes());
    if (status != cudaSuccess) return status;
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.blocks);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, params...);
}

__device__ __forceinline__ std::byte* dynamic_shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

}  // namespace gpuops
