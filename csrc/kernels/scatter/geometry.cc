#include "kernels/scatter/geometry.h"

namespace gpuops::scatter {
namespace {

constexpr int kMinBinBits = 8;
// A bucket should have this many entries, to repay the start of its block.
constexpr uint64_t kEntriesPerBucket = 1024;
// A part should have this many, so that its short last tile wastes little.
constexpr int64_t kMinPartEntries = 4 * kSortTile;
// Two passes of a whole sort tell this many bits apart.
constexpr int kSortedBits = 16;

// The product of the outermost axes that are neither indexed nor reduced.
int64_t count_examples(const Problem& problem) {
  int64_t examples = 1;
  for (int i = problem.axes.size() - 1; i > problem.indexed_axis; --i) {
    const auto& [size, strides] = problem.axes[i];
    if (size > 1 && (strides[kOut] == 0 || strides[kIndex] == 0)) break;
    examples *= size;
  }
  return examples;
}

}  // namespace

SortSpace::SortSpace(Scratch& scratch, int64_t count, int key_bytes, int value_bytes) {
  for (int i = 0; i < 2; ++i) {
    keys[i] = scratch.take<std::byte>(count * key_bytes);
    values[i] = scratch.take<std::byte>(count * value_bytes);
  }
  state = scratch.borrow(kStateBytesPerEntry * count + kFixedStateBytes);
}

int64_t grouping_bytes(int64_t rows, int64_t length, int64_t size) {
  Scratch counted = Scratch::for_counting();
  const int key_bytes = grouping_key_bytes(rows, size);
  SortSpace(counted, rows * length, key_bytes, key_bytes);
  return counted.most_bytes_used();
}

BucketLayout::BucketLayout(const Problem& problem, const RowLayout& layout)
    : entries(layout.entries.count()), rows(problem.outputs() / layout.width), width(layout.width) {
  const int64_t most_bins = kMaxTableBytes / (channels(layout.width) * problem.accumulator_bytes());
  const int most_bits = std::bit_width(uint64_t(most_bins)) - 1;
  const int64_t most_rows = int64_t{kSortThreads - 1} << most_bits;
  const int64_t examples = count_examples(problem);
  is_one_tile = rows / examples > most_rows;
  const int64_t per_part = is_one_tile ? examples
                                       : std::min({ceil_div(kMinPartEntries, entries / examples),
                                                   most_rows / (rows / examples), examples});
  parts = ceil_div(examples, per_part);
  part_entries = entries / examples * per_part;
  part_rows = rows / examples * per_part;
  tiles = Divisor<uint32_t>(is_one_tile ? 1 : ceil_div(part_entries, kSortTile));

  // The smallest tables that get enough entries, and that the digits can tell apart.
  const uint32_t most_digits = 1 << (is_one_tile ? kSortedBits : kDigitBits);
  const auto digits_for = [&](int bits) { return ceil_div(part_rows, 1 << bits) + 1; };
  bin_bits =
      clamp<int>(std::bit_width(kEntriesPerBucket * rows / entries), kMinBinBits, most_bits - 1);
  while (digits_for(bin_bits) > most_digits && int(bin_bits) < most_bits) ++bin_bits;
  digits = Divisor<uint32_t>(digits_for(bin_bits));
}

void BucketLayout::take_from(Scratch& scratch, int term_bytes) {
  const int64_t segment_count = int64_t{count()} * tiles.value();
  if (!is_one_tile) {
    keys = scratch.take<std::byte>(entries * sizeof(uint16_t));
    values = scratch.take<std::byte>(int64_t{entries} * value_bytes(width.value() * term_bytes));
    digit_starts = scratch.take<uint16_t>(segment_count);
  }
  segments = scratch.take<Segment>(segment_count);
  pieces = scratch.take<Piece>(kMostTableBlocks + count());
}

}  // namespace gpuops::scatter
