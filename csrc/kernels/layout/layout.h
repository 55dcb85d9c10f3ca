#pragma once

#include <cuda_runtime_api.h>

#include "core/layout.h"

namespace gpuops {

// Element i of `out` is x[offset + view(i)], which the caller has checked to lie inside `x`.
cudaError_t strided_copy(const Array& x, const Layout<1>& view, int64_t offset, const Array& out,
                         cudaStream_t stream);

// out[offset + view(i)] is element i of `x`, and the rest of `out` is 0. Each of the view's strides
// must be longer than all that the axes inside it span.
cudaError_t strided_place(const Array& x, const Layout<1>& view, int64_t offset, const Array& out,
                          cudaStream_t stream);

inline constexpr int kMaxConcatenated = 1024;

// The parts are shaped like `out` but for `axis`, on which none is empty.
cudaError_t concatenate(std::span<const Array> parts, int axis, const Array& out,
                        cudaStream_t stream);

}  // namespace gpuops
