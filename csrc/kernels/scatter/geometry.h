// The sizes that the planner and the kernels must agree on, and how they lay out their scratch.
// This runs on the host alone. The planner sizes scratch by taking these same pieces from one that
// only counts.
#pragma once

#include "core/scratch.h"
#include "kernels/scatter/problem.h"

namespace gpuops::scatter {

// Where the cut of the terms into chunks decides the order of a sum, it is made for a GPU of this
// many multiprocessors, an H100, whatever the real one has. So all GPUs give the same bits.
inline constexpr int kNominalMultiprocessors = 132;

// The most shared memory for a table that every GPU from sm_80 on gives a block.
inline constexpr int kMaxTableBytes = 96 << 10;
// A table's terms are cut into chunks until there are this many blocks, which fill a large GPU.
inline constexpr int64_t kMostTableBlocks = 1024;
// A table's bin holds this many columns where they share their indices, so that they also share
// the work of finding equal ones.
inline constexpr int kSharedChannels = 4;

// One block sorts this many entries on its own.
inline constexpr int kFewEntries = kBlockThreads;

// A block's sort tells apart digits of this many bits, and has a thread for each digit.
inline constexpr int kDigitBits = 9, kSortThreads = 1 << kDigitBits;
inline constexpr int kPairsPerThread = 8, kSortTile = kSortThreads * kPairsPerThread;

// The scratch of a sort: its keys and values twice over, and the sort's own state.
struct SortSpace {
  std::byte *keys[2], *values[2];
  // Free again once the sort has run. CUB cannot size its state without a GPU, so this is a bound.
  Scratch state;

  static constexpr int64_t kStateBytesPerEntry = 2, kFixedStateBytes = 62 << 10;

  SortSpace(Scratch& scratch, int64_t count, int key_bytes, int value_bytes);
};

// The width of the keys by which group_ids sorts this many rows of ids, and the scratch for it.
constexpr int grouping_key_bytes(int64_t rows, int64_t size) {
  return rows == 1 || size < UINT32_MAX / rows ? 4 : 8;
}
int64_t grouping_bytes(int64_t rows, int64_t length, int64_t size);

// One bucket's entries in one tile.
struct alignas(8) Segment {
  uint32_t end;    // Among the bucket's entries.
  uint32_t shift;  // From a place among those to one among all.
};

// What one table reduces: a whole bucket or, if that is longer than a chunk, its part in one chunk.
struct alignas(16) Piece {
  static constexpr uint32_t kNone = ~0u;

  uint32_t bucket;  // Or kNone.
  uint32_t begin, end;
  uint32_t slot;  // Among the partial results, or kNone.
};

// How a partition groups its entries into buckets, each of 2^bin_bits rows of the output.
//
// Each block sorts one tile of the entries by bucket, so a bucket has a segment in every tile. The
// segments are left where they are: moving them together would take short scattered writes, which
// cost far more than short reads. Only if one digit cannot tell the buckets apart are all entries
// sorted, as a single tile.
//
// A mapped scatter is cut into parts of whole examples, and each has its own tiles and buckets.
struct BucketLayout {
  uint32_t entries, rows;
  Divisor<uint32_t> width;
  uint32_t bin_bits;
  uint32_t parts, part_entries, part_rows;
  Divisor<uint32_t> tiles, digits;  // Of a part. Its last digit is for dropped entries.
  bool is_one_tile;

  // The entries as they are grouped. A key is a row of its part; in tiles, only its low 16 bits.
  std::byte* keys = nullptr;
  std::byte* values = nullptr;
  uint16_t* digit_starts = nullptr;  // For each tile and digit.
  Segment* segments = nullptr;       // For each bucket and tile.
  Piece* pieces = nullptr;           // One that starts each chunk, then one for each bucket.

  BucketLayout(const Problem& problem, const RowLayout& layout);

  uint32_t count() const { return parts * digits.value(); }
  static int channels(int64_t width) { return width == 1 ? 1 : kSharedChannels; }

  // Single elements are sorted as values of at least two bytes.
  static constexpr int value_bytes(int64_t row_bytes) { return max<int64_t>(row_bytes, 2); }

  // Sets the pointers. A single tile gets its keys and values from a sort instead.
  void take_from(Scratch& scratch, int term_bytes);
};

// The scratch for the partial results of this many chunks; see partials.cuh.
constexpr int64_t partials_bytes(int64_t chunks, int64_t width, int accumulator_bytes) {
  return 2 * chunks * (int64_t{sizeof(int64_t)} + width * accumulator_bytes) +
         2 * Scratch::kAlignment;
}

}  // namespace gpuops::scatter
