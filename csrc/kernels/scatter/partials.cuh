// Sums that straddle blocks. The terms are cut into equal chunks, so that time does not depend on
// the ids; each chunk leaves its unfinished sums here, and a second kernel adds them in order.
#pragma once

#include "core/launch.cuh"
#include "core/numbers.cuh"
#include "core/scratch.h"

namespace gpuops {

template <class T>
struct Output {
  T* data;
  bool accumulates;

  __device__ void write(int64_t at, Sum<T> sum) const {
    if (!accumulates) {
      data[at] = T(Sum<T>{} + sum);
    } else if (!is_empty_sum(sum)) {
      data[at] = T(Sum<T>(data[at]) + sum);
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

// Rows are cut short at the end of the output.
template <class T>
cudaError_t add_partials(const Partials<Sum<T>>& partials, const Output<T>& out,
                         int64_t out_elements, PartialsPlan plan, cudaStream_t stream);

}  // namespace gpuops
