#pragma once

#include <cuda_runtime_api.h>

#include "core/array.h"

namespace gpuops::diagonal {

enum class Shear { kGather, kScatter };

// out[..., i, k] = x[..., i, k + (offset - i)] for kGather, x[..., i, k - (offset - i)] for
// kScatter, and 0 outside x. The leading axes of `x` and `offsets` broadcast.
cudaError_t shear_rows(Shear shear, const Array& x, const Array& offsets, const Array& out,
                       cudaStream_t stream);

}  // namespace gpuops::diagonal
