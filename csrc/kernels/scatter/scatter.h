#pragma once

#include <cuda_runtime_api.h>

#include "core/scratch.h"
#include "kernels/scatter/plan.h"

namespace gpuops::scatter {

// The order in which terms are combined follows from the shapes and the indices alone. A problem
// without terms needs no strategy.
cudaError_t launch_scatter(const Problem& problem, std::optional<Strategy> strategy,
                           Scratch scratch, cudaStream_t stream);

}  // namespace gpuops::scatter
