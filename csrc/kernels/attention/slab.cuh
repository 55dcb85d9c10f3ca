// A slab is the scratch in which the first half of the backward pass leaves its results for the
// second. It holds a range of query tiles, each with the matrices that plan.h lists.
#pragma once

#include "kernels/attention/job.cuh"

namespace gpuops::attention {

// A query tile's scores: queries by keys, in blocks of 8 x 8 that a warp writes in one instruction.
struct Scores {
  static constexpr int kBlockBytes = 8 * kVectorBytes;

  std::byte* data;
  int blocks_per_row;

  __device__ std::byte* block(int row_block, int column_block) const {
    return data + (int64_t{row_block} * blocks_per_row + column_block) * kBlockBytes;
  }
};

// The part of a query tile's scores that the slab holds. The rest is not written, and must not be
// read.
struct Extent {
  int rows;       // Those that are not padding.
  Range keys;     // Those that some query of the tile sees.
  Range columns;  // The same, widened to whole steps.
};

struct Slab {
  std::byte* data;
  int columns, head_size;
  Range tiles;

  __device__ Extent extent(const Job& job, const Bounds& bounds, int first_query) const {
    const Range keys = bounds.keys_of(job.reach, {first_query, first_query + kBlockRows});
    const Range steps = keys.widened<kStepColumns>();
    return {clamp(bounds.queries - first_query, 0, kBlockRows),
            keys,
            {steps.begin, min(steps.end, steps.begin + columns)}};
  }

  __device__ Scores scores(int tile, ScoreMatrix matrix) const {
    return {start_of(tile, matrix * columns), columns / 8};
  }

  // These have their biases added, and their padding cleared.
  __device__ Rows rows(int tile, RowMatrix matrix) const {
    return {start_of(tile, kScoreMatrices * columns + matrix * head_size), 2 * head_size,
            head_size / 8};
  }

 private:
  __device__ std::byte* start_of(int tile, int column) const {
    return data + (tile - tiles.begin) * saved_tile_bytes(columns, head_size) +
           int64_t{column} * kBlockRows * 2;
  }
};

}  // namespace gpuops::attention
