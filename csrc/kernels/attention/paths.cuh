// Attention on one kind of tensor core. Each kind is compiled in a file of its own, for the
// architectures that have it.
#pragma once

#include "kernels/attention/job.cuh"

namespace gpuops {

template <class Element, int kSize>
struct WarpMma;
template <class Element, int kSize>
struct WarpgroupMma;

template <template <class, int> class Mma>
struct AttentionKernels {
  static cudaError_t forward(const AttentionJob& job, DType dtype, cudaStream_t stream);
  static cudaError_t backward(const AttentionJob& job, const AttentionGradients& gradients,
                              int columns, Scratch scratch, cudaStream_t stream);
};

}  // namespace gpuops
