#pragma once

#include "kernels/attention/backward.cuh"
#include "kernels/attention/forward.cuh"
#include "kernels/attention/paths.cuh"

namespace gpuops {

// Calls f.operator()<Mma<Element, kSize>>() for the smaller size that holds the job's heads.
template <template <class, int> class Mma, class F>
cudaError_t dispatch_heads(const AttentionJob& job, DType dtype, F f) {
  return dispatch_bool(dtype.kind == Kind::kBFloat, [&]<bool kIsBFloat>() {
    using Element = std::conditional_t<kIsBFloat, __nv_bfloat16, __half>;
    return job.query.bytes > kMaxHeadSize / 2 * int(sizeof(Element))
               ? f.template operator()<Mma<Element, kMaxHeadSize>>()
               : f.template operator()<Mma<Element, kMaxHeadSize / 2>>();
  });
}

template <template <class, int> class Mma>
cudaError_t AttentionKernels<Mma>::forward(const AttentionJob& job, DType dtype,
                                           cudaStream_t stream) {
  return dispatch_heads<Mma>(job, dtype,
                             [&]<class Chosen>() { return run_forward<Chosen>(job, stream); });
}

template <template <class, int> class Mma>
cudaError_t AttentionKernels<Mma>::backward(const AttentionJob& job,
                                            const AttentionGradients& gradients, int columns,
                                            Scratch scratch, cudaStream_t stream) {
  return dispatch_heads<Mma>(job, gradients.query.dtype, [&]<class Chosen>() {
    return run_backward<Chosen>(job, gradients, columns, scratch, stream);
  });
}

}  // namespace gpuops
