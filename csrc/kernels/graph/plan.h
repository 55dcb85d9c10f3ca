// Cuts a table of node features into strips that stay in L2. This runs on the host alone.
#pragma once

#include "core/geometry.h"

namespace gpuops::graph {

// Found on an H200. The cut decides the order of sums, so it does not follow the real GPU's L2.
inline constexpr struct {
  int64_t cached_bytes = 48 << 20;
  // A narrower strip wastes part of each cache line, and reads the ids too often.
  int64_t least_strip_bytes = 128;
  // With fewer reads of each row, there is little to find in the cache.
  int64_t least_edges_per_node = 4;
} kTuning;

// The bytes of a row that one pass over the edges should read: a power of two, or all of them.
inline int64_t bytes_per_pass(int64_t nodes, int64_t row_bytes, int64_t edges) {
  const int64_t cached = kTuning.cached_bytes / max<int64_t>(nodes, 1);
  const bool is_cut = kTuning.least_strip_bytes <= cached && cached < row_bytes &&
                      edges >= kTuning.least_edges_per_node * nodes;
  return is_cut ? std::bit_floor(uint64_t(cached)) : row_bytes;
}

}  // namespace gpuops::graph
