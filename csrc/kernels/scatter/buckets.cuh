// Groups a partition's entries into buckets, and finds them there again. BucketLayout says how they
// lie.
#pragma once

#include "kernels/scatter/entries.cuh"
#include "kernels/scatter/partials.cuh"

namespace gpuops::scatter {

struct Buckets : BucketLayout {
  using BucketLayout::BucketLayout;

  struct Rows {
    uint32_t first, count;
  };

  __device__ Rows rows_of(uint32_t bucket) const {
    const auto [part, digit] = digits.divide(bucket);
    const uint32_t end = min((part + 1) * part_rows, rows);
    const uint32_t first = min(part * part_rows + (digit << bin_bits), end);
    return {first, min(end - first, 1u << bin_bits)};
  }

  __device__ uint32_t bin_at(uint32_t place) const {
    return reinterpret_cast<const uint16_t*>(keys)[place << is_one_tile] & ((1u << bin_bits) - 1);
  }

  // Collective in the warp: from places in a bucket to places in `keys` and `values`. The given
  // places ascend by at most 1, from lane to lane and then from step to step.
  template <int kSteps>
  __device__ void locate(uint32_t bucket, const uint32_t (&places)[kSteps],
                         uint32_t (&found)[kSteps]) const {
    const Segment* const own = segments + bucket * tiles.value();
    const uint32_t last = tiles.value() - 1;
    const auto advance = [&](uint32_t& tile, uint32_t step, uint32_t place) {
      if (load_read_only(&own[min(tile + step - 1, last)].end) <= place) tile += step;
    };
    // Each lane searches all tiles for one landmark, and then between two for its places.
    constexpr uint32_t kSpacing = kSteps + 1;
    const uint32_t first = __shfl_sync(kFullWarp, places[0], 0);
    const uint32_t landmark = min(first + threadIdx.x % kWarpSize * kSpacing,
                                  __shfl_sync(kFullWarp, places[kSteps - 1], kWarpSize - 1));
    uint32_t marked = 0;
    for (uint32_t step = highest_bit(last); step > 0; step /= 2) advance(marked, step, landmark);
    const uint32_t gap =
        __reduce_max_sync(kFullWarp, __shfl_down_sync(kFullWarp, marked, 1) - marked);
#pragma unroll
    for (int s = 0; s < kSteps; ++s)
      found[s] = __shfl_sync(kFullWarp, marked, (places[s] - first) / kSpacing);
    for (uint32_t step = highest_bit(gap); step > 0; step /= 2) {
#pragma unroll
      for (int s = 0; s < kSteps; ++s) advance(found[s], step, places[s]);
    }
#pragma unroll
    for (int s = 0; s < kSteps; ++s) found[s] = places[s] + load_read_only(&own[found[s]].shift);
  }

 private:
  __device__ static uint32_t highest_bit(uint32_t x) { return x == 0 ? 0 : 1u << (31 - __clz(x)); }
};

// A single element as it is grouped.
template <class T>
using Grouped = UnsignedOf<BucketLayout::value_bytes(sizeof(T))>;

// Writes `keys`, `values` and `digit_starts`.
cudaError_t group_entries(const Job& job, const RowLayout& layout, Buckets& buckets,
                          Scratch& scratch);

// Writes `segments` and `pieces`, and says which partial results go where.
cudaError_t cut_into_pieces(const Buckets& buckets, uint32_t chunk_size,
                            const PartialTargets& partials, cudaStream_t stream);

}  // namespace gpuops::scatter
