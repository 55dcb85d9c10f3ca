// In each row of `condition`, finds the true elements and writes something for each, in order, to
// the same row of `out`. That row is cut short, or filled up with `fill`.
#pragma once

#include <cuda_runtime_api.h>

#include "core/scratch.h"
#include "core/truth.h"

namespace gpuops::compact {

// Writes their positions in the row.
cudaError_t nonzero(const Array& condition, Truth truth, const Array& out, Pack<kVectorBytes> fill,
                    Scratch scratch, cudaStream_t stream);

// Writes the elements of `values` at those positions. `condition` is bool and shaped like `values`.
cudaError_t compress(const Array& condition, const Array& values, const Array& out,
                     Pack<kVectorBytes> fill, Scratch scratch, cudaStream_t stream);

// The inverse: puts a row's `values` at those positions, as far as they last, and 0 elsewhere.
// `out` is shaped like `condition`, which is bool.
cudaError_t expand(const Array& condition, const Array& values, const Array& out, Scratch scratch,
                   cudaStream_t stream);

// The same with 0, 1, 2 and so on for values, and -1 elsewhere.
cudaError_t compress_slots(const Array& condition, const Array& out, Scratch scratch,
                           cudaStream_t stream);

}  // namespace gpuops::compact
