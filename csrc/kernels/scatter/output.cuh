// Where a scatter's sums go.
#pragma once

#include "core/numbers.cuh"
#include "kernels/scatter/strategies.h"

namespace gpuops {

template <class T>
struct Output {
  T* data;
  bool accumulates;

  // All old values are read before any is written, so that the reads overlap.
  template <class Offset, int N>
  __device__ void write(const Offset (&at)[N], const Sum<T> (&sums)[N]) const {
    T old[N] = {};
    const auto changes = [&](int i) {
      return at[i] != kOutside<Offset> && !(accumulates && is_empty_sum(sums[i]));
    };
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (accumulates && changes(i)) old[i] = data[at[i]];
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (changes(i)) data[at[i]] = T(Sum<T>(old[i]) + sums[i]);
    }
  }
};

template <class T>
Output<T> output_of(const ScatterJob& job) {
  return {reinterpret_cast<T*>(job.out.data), job.accumulates()};
}

}  // namespace gpuops
