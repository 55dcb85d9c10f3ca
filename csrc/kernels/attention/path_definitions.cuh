// Chooses a kernel's two policies: the matrix product, and the position term of the logits.
#pragma once

#include "kernels/attention/backward.cuh"
#include "kernels/attention/forward.cuh"
#include "kernels/attention/paths.cuh"
#include "kernels/attention/relative_positions.cuh"

namespace gpuops::attention {

// Calls f.operator()<Mma, Position>() for the job's dtype and head size.
template <template <class, int> class MmaOf, class F>
cudaError_t dispatch_policies(const Job& job, F f) {
  return dispatch_bool(job.dtype.kind == Kind::kBFloat, [&]<bool kIsBFloat>() {
    using Element = std::conditional_t<kIsBFloat, __nv_bfloat16, __half>;
    const bool is_wide = compiled_head_size(job.sizes.head_size) == kMaxHeadSize;
    return dispatch_bool(is_wide, [&]<bool kIsWide>() {
      using Mma = MmaOf<Element, kIsWide ? kMaxHeadSize : kMaxHeadSize / 2>;
      return f.template operator()<Mma, RelativePositions<Mma>>();
    });
  });
}

template <template <class, int> class MmaOf>
cudaError_t Kernels<MmaOf>::forward(const Job& job, cudaStream_t stream) {
  return dispatch_policies<MmaOf>(
      job, [&]<class Mma, class Position>() { return launch_forward<Mma, Position>(job, stream); });
}

template <template <class, int> class MmaOf>
cudaError_t Kernels<MmaOf>::backward(const Job& job, const Backward& backward, Scratch scratch,
                                     cudaStream_t stream) {
  return dispatch_policies<MmaOf>(job, [&]<class Mma, class Position>() {
    return launch_backward<Mma, Position>(job, backward, scratch, stream);
  });
}

}  // namespace gpuops::attention
