#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace gpuops {

// What went wrong and, where the installation is at fault, how to mend it.
std::string explain(cudaError_t status);

}  // namespace gpuops
