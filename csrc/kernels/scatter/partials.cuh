// Results that straddle blocks. The terms are cut into equal chunks, so that time does not depend
// on the indices. Each chunk leaves its unfinished results here, and a second kernel combines them
// in a fixed order.
#pragma once

#include "core/launch.cuh"
#include "kernels/scatter/output.cuh"

namespace gpuops::scatter {

// A chunk has two slots: one for a result that began in an earlier chunk, and one for a result that
// begins in it and goes on. So a whole result is one kBegun slot, and the kContinued slots of the
// chunks that follow.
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
    const int64_t fixed = partials_bytes(0, width, sizeof(S));
    return (scratch.bytes_left() - fixed) / (partials_bytes(1, width, sizeof(S)) - fixed);
  }

  static Partials take(Scratch& scratch, int64_t chunks, int64_t width) {
    return {
        {scratch.take<int64_t>(2 * chunks), chunks}, scratch.take<S>(2 * chunks * width), width};
  }

  __device__ S* row(int64_t slot) const { return rows + slot * width; }
  __device__ S* row(int64_t chunk, Slot slot) const { return row(slot_of(chunk, slot)); }
};

// How the work of combining is shared out.
struct PartialsPlan {
  // Groups of lanes take a result's chunks in turn. More groups finish the longest result sooner,
  // which matters for skewed indices, but leave more threads idle on every short one.
  int groups;
  int64_t spacing = 1;            // Results begin only in chunks this far apart.
  int64_t part_size = INT64_MAX;  // Rows are also cut short at each multiple of this.
};

// `Out` is an Output, or has its types and its `write`. Rows are cut short at the end of the
// output, which has `out_size` elements.
template <class Out>
cudaError_t combine_partials(const Partials<typename Out::Total>& partials, const Out& out,
                             int64_t out_size, PartialsPlan plan, cudaStream_t stream);

}  // namespace gpuops::scatter
