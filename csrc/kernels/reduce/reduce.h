#pragma once

#include <cuda_runtime_api.h>

#include "core/array.h"
#include "core/truth.h"

namespace gpuops::reduce {

// Reduces `x` over the axes on which `out` has size 1. An integer output counts the true elements.
// A bool output says whether there is one, or with `truth.negate` whether none is false.
cudaError_t reduce_truth(const Array& x, Truth truth, const Array& out, cudaStream_t stream);

template <class Real>
struct Tolerances {
  Real relative, absolute;
};

// In both of the precisions that elements are judged in.
struct PackedTolerances {
  Tolerances<double> wide;
  Tolerances<float> narrow;

  template <class Real>
  const Tolerances<Real>* in() const {
    if constexpr (sizeof(Real) == sizeof(double)) {
      return &wide;
    } else {
      return &narrow;
    }
  }
};

struct Closeness {
  Tolerances<double> tolerances;
  const PackedTolerances* on_device = nullptr;  // If given, these hold instead.
  bool equal_nan;
};

// np.allclose over the last `axes` axes of `shape`, to which `a` and `b` broadcast.
cudaError_t all_close(const Array& a, const Array& b, Shape shape, int axes, Closeness closeness,
                      const Array& out, cudaStream_t stream);

}  // namespace gpuops::reduce
