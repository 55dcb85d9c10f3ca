#include "ffi/advice.h"

namespace gpuops {
namespace {

std::string cuda_version(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// As CUDAARCHS spells it, or empty if the device cannot be asked.
std::string current_architecture() {
  int device = 0;
  cudaDeviceProp properties{};
  if (cudaGetDevice(&device) || cudaGetDeviceProperties(&properties, device)) return "";
  return std::to_string(properties.major * 10 + properties.minor);
}

}  // namespace

std::string explain(cudaError_t status) {
  switch (status) {
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction: {
      const std::string found = current_architecture();
      return "this build has no code for this GPU" + (found.empty() ? "" : " (sm_" + found + ")") +
             "; it was built for " GPUOPS_ARCHITECTURES
             ". Reinstall with the GPU's architecture (80 or later) in the CUDAARCHS environment "
             "variable, or pass implementation=\"xla\"";
    }
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion: {
      int driver = 0;
      cudaDriverGetVersion(&driver);
      return "the NVIDIA driver is too old: it supports CUDA " + cuda_version(driver) +
             " and this build needs " + cuda_version(CUDART_VERSION) +
             ". Update the driver, or reinstall with CUDACXX naming an nvcc that it supports";
    }
    default:
      return std::string(cudaGetErrorName(status)) + ": " + cudaGetErrorString(status);
  }
}

}  // namespace gpuops
