// The scratch through which the two halves of the backward pass talk, for a run of strips.
#pragma once

#include "kernels/attention/job.cuh"

namespace gpuops {

// Strips keep their columns in whole tiles of this many.
inline constexpr int kSlabTile = 64;

// A strip's scores: rows by keys, in blocks of 8 x 8 that a warp writes with one instruction.
struct Scores {
  static constexpr int kBlockBytes = 8 * kVectorBytes;

  std::byte* data;
  int blocks_per_row;

  __device__ std::byte* block(int row_block, int column_block) const {
    return data + (int64_t{row_block} * blocks_per_row + column_block) * kBlockBytes;
  }
};

// The part of a strip that the slab holds. Nothing else of it is written, or may be read.
struct Extent {
  int rows;
  Range keys, columns;
};

struct Slab {
  enum Matrix { kWeights, kLogitGradients, kMatrices };
  // Copies with the biases added, and with padding cleared.
  enum Factor { kForKeys, kForPositions, kCotangent, kFactors };

  std::byte* data;
  int columns, size;
  Range strips;

  GPUOPS_INLINE int64_t strip_bytes() const {
    return (int64_t{kMatrices} * columns + kFactors * size) * kStripRows * 2;
  }

  __device__ Extent extent(const AttentionJob& job, const Bounds& bounds, int first_query) const {
    const Range keys = bounds.keys_of(job.reach, {first_query, first_query + kStripRows});
    const Range tiles = keys.widened<kSlabTile>();
    return {clamp(bounds.queries - first_query, 0, kStripRows),
            keys,
            {tiles.begin, lesser(tiles.end, tiles.begin + columns)}};
  }

  __device__ Scores scores(int strip, Matrix matrix) const {
    return {start_of(strip, matrix * columns), columns / 8};
  }

  __device__ Rows factor(int strip, Factor factor) const {
    return {start_of(strip, kMatrices * columns + factor * size), 2 * size, size / 8};
  }

 private:
  __device__ std::byte* start_of(int strip, int column) const {
    return data + (strip - strips.begin) * strip_bytes() + int64_t{column} * kStripRows * 2;
  }
};

}  // namespace gpuops
