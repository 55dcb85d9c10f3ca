#pragma once

#include <cuda_runtime_api.h>

#include "core/layout.h"

namespace gpuops::layout {

// A strided copy of items too short to be read as rows. `items` and `offset` are in bytes.
cudaError_t copy_tiles(const Array& x, const Layout<1>& items, int64_t item_bytes, int64_t offset,
                       const Array& out, cudaStream_t stream);

}  // namespace gpuops::layout
