// Attention on one kind of tensor core. Each kind is compiled in a file of its own, for the
// architectures that have it.
#pragma once

#include "kernels/attention/job.cuh"

namespace gpuops::attention {

template <class Element, int kSize>
struct WarpMma;
template <class Element, int kSize>
struct WarpgroupMma;

template <template <class, int> class Mma>
struct Kernels {
  static cudaError_t forward(const Job& job, cudaStream_t stream);
  static cudaError_t backward(const Job& job, const Backward& backward, Scratch scratch,
                              cudaStream_t stream);
};

}  // namespace gpuops::attention
