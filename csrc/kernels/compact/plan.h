// How a compaction is cut into blocks, and its scratch. This runs on the host alone.
#pragma once

#include "core/scratch.h"

namespace gpuops::compact {

// A block takes a tile of this many conditions. It has bits for one vector more, so that a tile may
// start anywhere in a vector.
inline constexpr int kTileSize = 16 * 1024 - kVectorBytes;
// Further blocks each fill this many elements after a row's last hit.
inline constexpr int kFillsPerBlock = 16 * 1024;
// Each row takes at least one block of the grid.
inline constexpr int64_t kMaxRows = 1 << 30;

// What a tile publishes for those after it.
using TileState = uint64_t;

struct Plan {
  int64_t tiles, blocks;  // For each row.
  int64_t scratch_bytes;

  // `filled` is how much of each output row may have to be filled.
  Plan(int64_t rows, int64_t row_size, int64_t filled)
      : tiles(max<int64_t>(ceil_div(row_size, kTileSize), 1)) {
    const int64_t fill_blocks = ceil_div(filled, kFillsPerBlock);
    // One block may do a whole row, and then has nothing to publish.
    blocks = tiles == 1 && fill_blocks <= 1 ? 1 : tiles + fill_blocks;
    scratch_bytes =
        blocks == 1 ? 0 : round_up<int64_t>(rows * tiles * sizeof(TileState), Scratch::kAlignment);
  }
};

}  // namespace gpuops::compact
