#pragma once

#include <cuda_runtime_api.h>

#include "core/array.h"
#include "core/truth.h"

namespace gpuops {

// Reduces `x` over the axes on which `out` has size 1. An integer output counts the true elements.
// A bool output says whether there is one, or with `truth.negate` whether none is false.
cudaError_t reduce_truth(const Array& x, Truth truth, const Array& out, cudaStream_t stream);

struct Tolerance {
  double relative, absolute;
  bool equal_nan;
};

// np.allclose over the last `axes` axes of `shape`, to which `a` and `b` broadcast.
cudaError_t all_close(const Array& a, const Array& b, Shape shape, int axes, Tolerance tolerance,
                      const Array& out, cudaStream_t stream);

}  // namespace gpuops
