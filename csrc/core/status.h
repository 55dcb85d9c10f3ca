#pragma once

#include <cuda_runtime_api.h>

// Returns a failed call's status to the caller.
#define GPUOPS_TRY(...)                                          \
  do {                                                           \
    if (const cudaError_t status = (__VA_ARGS__)) return status; \
  } while (false)

namespace gpuops {

inline constexpr cudaError_t kScratchTooSmall = cudaErrorMemoryAllocation;

}  // namespace gpuops
