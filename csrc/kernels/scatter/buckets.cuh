// The entries of a scatter, grouped into buckets of 2^bin_bits rows of the output.
//
// Blocks sort a tile of the entries each, so a bucket has a segment in every tile. To move those
// together would take short scattered writes, which cost far more than short reads. Only where a
// digit cannot tell the buckets apart are all entries sorted, as one tile.
//
// A mapped scatter is cut into parts of whole examples, which have their own tiles and buckets.
#pragma once

#include "kernels/scatter/entries.cuh"
#include "kernels/scatter/partials.cuh"

namespace gpuops {

// A bucket's entries in one tile.
struct alignas(8) Segment {
  uint32_t end;    // Among the bucket's entries.
  uint32_t shift;  // From a place among those to one among all.
};

// What one table sums: all of a bucket, or if that is longer than a chunk, its share of one.
struct alignas(16) Piece {
  static constexpr uint32_t kNone = ~0u;

  uint32_t bucket;  // Or kNone.
  uint32_t begin, end;
  uint32_t slot;  // Among the partial sums, or kNone.
};

struct Buckets {
  uint32_t entries, rows;
  Divisor<uint32_t> width;
  uint32_t bin_bits;
  uint32_t parts, part_entries, part_rows;
  Divisor<uint32_t> tiles, digits;  // Of a part. Its last digit is for dropped entries.
  bool is_one_tile;

  // The entries as they are grouped. A key is a row of its part, or in tiles the low half of one.
  std::byte* keys = nullptr;
  std::byte* values = nullptr;
  uint16_t* digit_starts = nullptr;  // For each tile and digit.
  Segment* segments = nullptr;       // For each bucket and tile.
  Piece* pieces = nullptr;  // One that starts each chunk, then one that starts each bucket.

  Buckets(const ScatterJob& job, const RowLayout& layout, int64_t most_bins);

  uint32_t count() const { return parts * digits.value(); }

  struct Rows {
    uint32_t first, count;
  };

  __device__ Rows rows_of(uint32_t bucket) const {
    const auto [part, digit] = digits.divide(bucket);
    const uint32_t end = lesser((part + 1) * part_rows, rows);
    const uint32_t first = lesser(part * part_rows + (digit << bin_bits), end);
    return {first, lesser(end - first, 1u << bin_bits)};
  }

  __device__ uint32_t bin_at(uint32_t place) const {
    return reinterpret_cast<const uint16_t*>(keys)[place << is_one_tile] & ((1u << bin_bits) - 1);
  }

  // For a whole warp, whose `places` in the bucket ascend from lane to lane and then step to step,
  // by at most 1. Gives the places in `keys` and `values`.
  template <int kSteps>
  __device__ void locate(uint32_t bucket, const uint32_t (&places)[kSteps],
                         uint32_t (&found)[kSteps]) const {
    const Segment* const own = segments + bucket * tiles.value();
    const uint32_t last = tiles.value() - 1;
    const auto advance = [&](uint32_t& tile, uint32_t step, uint32_t place) {
      if (load_read_only(&own[lesser(tile + step - 1, last)].end) <= place) tile += step;
    };
    // Each lane searches all tiles for one landmark, and then between two for its places.
    constexpr uint32_t kSpacing = kSteps + 1;
    const uint32_t first = __shfl_sync(kFullWarp, places[0], 0);
    const uint32_t landmark = lesser(first + threadIdx.x % kWarpSize * kSpacing,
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

// A single element is grouped in at least two bytes.
template <class T>
using Grouped = UnsignedOf<greater<int>(sizeof(T), 2)>;

// Fills in `keys`, `values` and `digit_starts`.
cudaError_t group_entries(const ScatterJob& job, const RowLayout& layout, Buckets& buckets,
                          Scratch& scratch);

// Fills in `segments` and `pieces`, and says which partial sums go where.
cudaError_t cut_into_pieces(const Buckets& buckets, uint32_t chunk_size,
                            const PartialTargets& partials, cudaStream_t stream);

}  // namespace gpuops
