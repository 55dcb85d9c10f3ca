#pragma once

#include <cuda_runtime_api.h>

#include "core/layout.h"

namespace gpuops::layout {

// Element i of `out` is x[offset + view(i)], which the caller has checked to lie inside `x`.
cudaError_t strided_copy(const Array& x, const Layout<1>& view, int64_t offset, const Array& out,
                         cudaStream_t stream);

// out[offset + view(i)] is element i of `x`, and the rest of `out` is 0. Each of the view's strides
// must be longer than all that the axes inside it span.
cudaError_t strided_place(const Array& x, const Layout<1>& view, int64_t offset, const Array& out,
                          cudaStream_t stream);

// The parts that one launch takes.
inline constexpr int kMaxConcatenated = 1024;

// Each row of the output is a row of every part, in turn.
struct Concatenated {
  struct Part {
    const std::byte* data;
    int64_t row_bytes;  // Not 0.
    bool repeats;       // Whether it has only `period` rows, and then starts again.
  };

  int64_t rows, period = 0;
  std::vector<Part> parts;
};

cudaError_t concatenate(const Concatenated& joined, const Array& out, cudaStream_t stream);

}  // namespace gpuops::layout
