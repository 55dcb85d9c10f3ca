// Sums that straddle blocks. The terms are cut into equal chunks, so that time does not depend on
// the ids; each chunk leaves its unfinished sums here, and a second kernel adds them in order.
#pragma once

#include "core/indices.h"
#include "core/launch.cuh"
#include "core/numbers.cuh"
#include "core/scratch.h"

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

// A chunk has two slots: for a sum that began in an earlier chunk, and for one that begins in it
// and goes on. So a sum is one kBegun slot and the kContinued slots of the chunks that follow.
template <class S>
struct Partials {
  enum Slot { kContinued, kBegun };
  static constexpr int64_t kUnused = -1;

  int64_t* targets;  // For each slot, where in the output its row starts.
  S* rows;
  int64_t chunks, width;

  static int64_t most_chunks(const Scratch& scratch, int64_t width) {
    const int64_t chunk_bytes = 2 * (sizeof(int64_t) + width * sizeof(S));
    return (scratch.bytes_left() - 2 * Scratch::kAlignment) / chunk_bytes;
  }

  static Partials take(Scratch& scratch, int64_t chunks, int64_t width) {
    return {scratch.take<int64_t>(2 * chunks), scratch.take<S>(2 * chunks * width), chunks, width};
  }

  __device__ int64_t& target(int64_t chunk, Slot slot) const { return targets[2 * chunk + slot]; }
  __device__ S* row(int64_t chunk, Slot slot) const { return rows + (2 * chunk + slot) * width; }
};

// How the work of adding is shared out.
struct PartialsPlan {
  // Groups of lanes that take a sum's chunks in turn. More shorten the longest sum, which skewed
  // ids make, and cost every short one idle threads.
  int groups;
  int64_t spacing = 1;  // Sums begin only in chunks this far apart.
};

// Rows are cut short at each multiple of `part_size` in the output.
template <class T>
cudaError_t add_partials(const Partials<Sum<T>>& partials, const Output<T>& out, int64_t part_size,
                         PartialsPlan plan, cudaStream_t stream);

}  // namespace gpuops
