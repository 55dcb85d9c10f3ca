#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace gpuops {

// The newest CUDA that the driver supports, as 12080 for 12.8; 0 without a driver.
int driver_version();

bool is_driver_too_old(int version);
std::string explain_old_driver(int version);

// What went wrong and, where the installation is at fault, how to mend it.
std::string explain(cudaError_t status);

}  // namespace gpuops
