// Where a scatter's results go.
#pragma once

#include "kernels/scatter/job.h"
#include "kernels/scatter/reductions.cuh"

namespace gpuops::scatter {

template <class Reduce>
struct Output {
  using Reduction = Reduce;
  using Total = typename Reduce::Total;
  using Stored = typename Reduce::Stored;

  Stored* data;
  bool has_operand;  // If so, `data` holds it.
  Reduce reduction;

  Output(const Job& job, Reduce reduction)
      : data(reinterpret_cast<Stored*>(job.out.data)),
        has_operand(job.has_operand()),
        reduction(reduction) {}

  // The part from this element on.
  __device__ Output from(int64_t element) const {
    Output rest = *this;
    rest.data += element;
    return rest;
  }

  // All old values are read before any is written, so that the reads overlap. An operand's element
  // that no term reached is not touched, and so keeps its bits.
  template <class Offset, int N>
  __device__ void write(const Offset (&at)[N], const typename Reduce::Total (&totals)[N]) const {
    Stored old[N];
    const auto changes = [&](int i) {
      return at[i] != kOutside<Offset> && !(has_operand && Reduce::is_identity(totals[i]));
    };
#pragma unroll
    for (int i = 0; i < N; ++i)
      old[i] = has_operand && changes(i) ? data[at[i]] : reduction.empty();
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (changes(i)) data[at[i]] = reduction.finish(old[i], totals[i]);
    }
  }
};

}  // namespace gpuops::scatter
