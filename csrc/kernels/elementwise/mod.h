#pragma once

#include <cuda_runtime_api.h>

#include "core/array.h"

namespace gpuops::elementwise {

// np.fmod if `truncates`, else np.mod. All three arrays have one integer or float dtype, and the
// output's shape is the broadcast of the inputs'.
cudaError_t mod(const Array& a, const Array& b, const Array& out, bool truncates,
                cudaStream_t stream);

}  // namespace gpuops::elementwise
