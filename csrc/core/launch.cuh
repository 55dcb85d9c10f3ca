// Kernel launches, and how a block's threads are grouped.
#pragma once

#include <cuda_runtime.h>

#include <climits>

#include "core/device.h"
#include "core/geometry.h"
#include "core/status.h"

namespace gpuops {

struct Grid {
  int64_t blocks;
  int threads = kBlockThreads;
  int64_t shared_bytes = 0;
};

// Kernels that ask for more than the default use no static shared memory.
template <class... Params>
cudaError_t launch(void (*kernel)(Params...), Grid grid, cudaStream_t stream,
                   std::type_identity_t<Params>... params) {
  constexpr int kDefaultSharedBytes = 48 * 1024;
  if (grid.blocks > INT_MAX) return cudaErrorInvalidConfiguration;
  if (grid.shared_bytes > kDefaultSharedBytes) {
    // Always the maximum, so that threads launching different sizes cannot undo each other.
    GPUOPS_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    device_limits().shared_bytes));
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.blocks);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, params...);
}

inline constexpr uint32_t kFullWarp = ~0u;

// A block as groups of 2^lane_bits threads, which are the group's lanes. The lanes of a group share
// a row, and groups take different rows.
struct LaneGroups {
  uint32_t lanes, lane, groups, group;

  __device__ explicit LaneGroups(uint32_t lane_bits)
      : lanes(1u << lane_bits),
        lane(threadIdx.x & (lanes - 1)),
        groups(blockDim.x >> lane_bits),
        group(threadIdx.x >> lane_bits) {}
};

__device__ __forceinline__ std::byte* dynamic_shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

}  // namespace gpuops
