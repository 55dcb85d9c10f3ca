#pragma once

#include <cuda_runtime_api.h>

#include "core/indices.h"

namespace gpuops::gather {

// np.take_along_axis, in which `data` and `indices` broadcast on every axis but `axis`.
// `fill` is the fill value repeated to the width of a vector.
cudaError_t gather(const Array& data, const Array& indices, const Array& out, int axis, Mode mode,
                   Pack<kVectorBytes> fill, cudaStream_t stream);

}  // namespace gpuops::gather
