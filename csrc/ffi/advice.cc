#include "ffi/advice.h"

#include "core/device.h"

namespace gpuops {
namespace {

std::string cuda_version(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

// A driver runs the machine code of any toolkit with its major version. Kernel parameters past
// 4 KiB need CUDA 12.1.
bool is_driver_too_old(int version) {
  return version < std::max(CUDART_VERSION / 1000 * 1000, 12010);
}

std::string explain_old_driver(int version) {
  const std::string cure = version >= 12010 && CUDART_VERSION >= 13000
                               ? ", or install the wheel that `make wheel` builds, which serves "
                                 "drivers for CUDA 12 too"
                               : "";
  return "the NVIDIA driver is too old: it supports CUDA " + cuda_version(version) +
         " and this build was made with " + cuda_version(CUDART_VERSION) + ". Update the driver" +
         cure;
}

std::string explain(cudaError_t status) {
  switch (status) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return "this build has no code for this GPU (sm_" +
             std::to_string(device_limits().compute_capability) +
             "); it was built for " GPUOPS_ARCHITECTURES
             ". Reinstall on this machine, or with the GPU's architecture in the CUDAARCHS "
             "environment variable, or pass implementation=\"xla\"";
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
      return explain_old_driver(driver_version());
    default:
      return std::string(cudaGetErrorName(status)) + ": " + cudaGetErrorString(status);
  }
}

}  // namespace gpuops
