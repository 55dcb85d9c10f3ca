// Where a scatter's sums go.
#pragma once

#include "core/numbers.cuh"
#include "kernels/scatter/strategies.h"

namespace gpuops {

// For terms of type T. The output has that type too, except that f32 terms may be added to a
// half-precision operand. That is told at run time, to spare a second copy of every kernel.
template <class T>
struct Output {
  std::byte* data;
  DType dtype;
  bool accumulates;

  __device__ bool is_narrower() const { return std::is_same_v<T, float> && dtype.bytes == 2; }

  // The part from this element on.
  __device__ Output from(int64_t element) const {
    return {data + element * (is_narrower() ? 2 : sizeof(T)), dtype, accumulates};
  }

  template <class Offset, int N>
  __device__ void write(const Offset (&at)[N], const Sum<T> (&sums)[N]) const {
    if constexpr (std::is_same_v<T, float>) {
      if (is_narrower()) {
        return dtype.kind == Kind::kBFloat ? write_as<__nv_bfloat16>(at, sums)
                                           : write_as<__half>(at, sums);
      }
    }
    write_as<T>(at, sums);
  }

 private:
  // All old values are read before any is written, so that the reads overlap.
  template <class Stored, class Offset, int N>
  __device__ void write_as(const Offset (&at)[N], const Sum<T> (&sums)[N]) const {
    Stored* const elements = reinterpret_cast<Stored*>(data);
    Stored old[N] = {};
    const auto changes = [&](int i) {
      return at[i] != kOutside<Offset> && !(accumulates && is_empty_sum(sums[i]));
    };
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (accumulates && changes(i)) old[i] = elements[at[i]];
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (changes(i)) elements[at[i]] = Stored(Sum<T>(old[i]) + sums[i]);
    }
  }
};

template <class T>
Output<T> output_of(const ScatterJob& job) {
  return {job.out.data, job.out.dtype, job.accumulates()};
}

}  // namespace gpuops
