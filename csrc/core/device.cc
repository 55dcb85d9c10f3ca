#include "core/device.h"

#include <cuda_runtime_api.h>

#include <mutex>

namespace gpuops {
namespace {

std::mutex mutex;
DeviceLimits emulated;

}  // namespace

DeviceLimits device_limits() {
  int device = 0;
  cudaGetDevice(&device);
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 1;
    cudaDeviceGetAttribute(&value, name, device);
    return value;
  };
  const DeviceLimits real{.compute_capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                                                attribute(cudaDevAttrComputeCapabilityMinor),
                          .multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
                          .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)};
  const std::scoped_lock lock(mutex);
  return real.at_most(emulated);
}

void emulate_device(const DeviceLimits& limits) {
  const std::scoped_lock lock(mutex);
  emulated = limits;
}

}  // namespace gpuops
