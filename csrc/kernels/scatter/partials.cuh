// Sums that straddle blocks. The terms are cut into equal chunks, so that time does not depend on
// the ids; each chunk leaves its unfinished sums here, and a second kernel adds them in order.
#pragma once

#include "core/launch.cuh"
#include "kernels/scatter/output.cuh"

namespace gpuops {

// A chunk has two slots: for a sum that began in an earlier chunk, and for one that begins in it
// and goes on. So a sum is one kBegun slot and the kContinued slots of the chunks that follow.
struct PartialTargets {
  enum Slot { kContinued, kBegun };
  static constexpr int64_t kUnused = -1;

  int64_t* targets;  // For each slot, where in the output its row starts.
  int64_t chunks;

  __device__ static int64_t slot_of(int64_t chunk, Slot slot) { return 2 * chunk + slot; }
  __device__ int64_t& target(int64_t chunk, Slot slot) const {
    return targets[slot_of(chunk, slot)];
  }
};

template <class S>
struct Partials : PartialTargets {
  S* rows;
  int64_t width;

  static int64_t most_chunks(const Scratch& scratch, int64_t width) {
    const int64_t chunk_bytes = 2 * (sizeof(int64_t) + width * sizeof(S));
    return (scratch.bytes_left() - 2 * Scratch::kAlignment) / chunk_bytes;
  }

  static Partials take(Scratch& scratch, int64_t chunks, int64_t width) {
    return {
        {scratch.take<int64_t>(2 * chunks), chunks}, scratch.take<S>(2 * chunks * width), width};
  }

  __device__ S* row(int64_t slot) const { return rows + slot * width; }
  __device__ S* row(int64_t chunk, Slot slot) const { return row(slot_of(chunk, slot)); }
};

// How the work of adding is shared out.
struct PartialsPlan {
  // Groups of lanes that take a sum's chunks in turn. More shorten the longest sum, which skewed
  // ids make, and cost every short one idle threads.
  int groups;
  int64_t spacing = 1;            // Sums begin only in chunks this far apart.
  int64_t part_size = INT64_MAX;  // Rows are also cut short at each multiple of this.
};

// Rows are cut short at the end of the output, which has `out_size` elements.
template <class T>
cudaError_t add_partials(const Partials<Sum<T>>& partials, const Output<T>& out, int64_t out_size,
                         PartialsPlan plan, cudaStream_t stream);

}  // namespace gpuops
