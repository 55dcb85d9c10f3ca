// Attention's limits, and the plan of its backward pass. This runs on the host alone: Python calls
// it to size the call's buffers, and the handler to cut the work to the scratch that it was given.
#pragma once

#include <cstdint>
#include <optional>

#include "core/geometry.h"
#include "kernels/attention/mask.h"

namespace gpuops::attention {

inline constexpr int kMaxHeadSize = 128;
inline constexpr int kHeadSizeStep = 8;    // Heads are whole vectors of half-precision elements.
inline constexpr int kMaxHeads = 1 << 21;  // So that an int holds the bytes of a row.
inline constexpr int kMaxQueryTiles = 1 << 30;

// The rows that one block takes in the backward pass: queries, keys or distances.
inline constexpr int kBlockRows = 128;
// The backward pass stores and multiplies scores in steps of this many columns.
inline constexpr int kStepColumns = 64;

// Kernels are compiled for two head sizes, and take a smaller head as if it were padded with zeros.
constexpr int compiled_head_size(int size) {
  return size > kMaxHeadSize / 2 ? kMaxHeadSize : kMaxHeadSize / 2;
}

// What the first half of the backward pass leaves for the second, for each query tile: two
// matrices of scores, and three with a row for each query. All have half-precision elements.
enum ScoreMatrix { kWeights, kLogitGradients, kScoreMatrices };
enum RowMatrix { kQueriesForKeys, kQueriesForPositions, kCotangentRows, kRowMatrices };

GPUOPS_INLINE constexpr int64_t saved_tile_bytes(int columns, int head_size) {
  return (int64_t{kScoreMatrices} * columns + kRowMatrices * head_size) * kBlockRows * 2;
}

struct Sizes {
  int64_t batch;
  int queries, keys, heads, key_heads, position_heads, head_size;

  int64_t tiles_per_head() const { return ceil_div(queries, kBlockRows); }
  int64_t tiles_per_key_head() const { return tiles_per_head() * (heads / key_heads); }

  // A key head whose query tiles do not fit in one slab carries its key and value gradients from
  // slab to slab, in f32.
  int64_t carried_bytes() const {
    return int64_t{2} * keys * compiled_head_size(head_size) * sizeof(float);
  }
};

struct BackwardPlan {
  // The values of key minus query that the positions' gradient has rows for. The first is a
  // multiple of 8.
  Range distances;
  // The positions' gradient is summed in this many copies, each by its own blocks.
  int copies;
  // The most keys that one query tile sees, widened to whole steps.
  int columns;
  // The scratch holds a slab of this many query tiles, and perhaps the carried gradients.
  int64_t slab_tiles, tile_bytes, carried_bytes;
};

// Tests give `most_slab_tiles`, to get several slabs out of a small problem.
BackwardPlan plan_backward(const Sizes& sizes, const Reach& reach,
                           std::optional<int64_t> most_slab_tiles = {});

// A slab holds the query tiles of whole key heads, or else of a part of one.
struct SlabPlan {
  bool carries;
  int64_t key_heads, tiles;  // In one slab, at most.
};

// Empty if the scratch has no room for even one query tile.
std::optional<SlabPlan> plan_slabs(const Sizes& sizes, int columns, int64_t scratch_bytes);

}  // namespace gpuops::attention
