// Plans a strided copy as tiles of the index space. Each tile is read in long lines of the input,
// rearranged in shared memory, and written in long lines of the output. A line is a stretch of
// bytes that is contiguous in memory, and a unit is the widest aligned piece that one access can
// move.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "core/geometry.h"

namespace gpuops::layout {

// Strides are in bytes.
struct TileAxis {
  int64_t size, in_stride, out_stride;
  int64_t extent = 1;         // Of the tile. The last tile on an axis is moved back to be whole.
  int64_t staged_stride = 0;  // In shared memory, where it is the input's modulo a vector.
  int64_t overlap = 0;        // Of one tile with the next.
  bool is_in_line = false;    // Whether it lies along a line of the input, instead of across them.

  int64_t step() const { return extent - overlap; }
};

struct Tile {
  std::vector<TileAxis> axes;  // In the output's order, innermost first.
  int64_t units = 1;
  int64_t in_line_bytes = 0, out_line_bytes = 0;
  int64_t uncut_in_bytes = 0;  // Read in one stretch, up to the first gap that the tile leaves.
  int64_t staged_bytes = 0;
};

namespace tile_detail {

inline std::vector<int> by_input_stride(const Tile& tile) {
  std::vector<int> order(tile.axes.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::ranges::stable_sort(order, {}, [&](int i) { return std::abs(tile.axes[i].in_stride); });
  return order;
}

// Whether a warp's lanes, which lie along this axis, would meet in a few banks of shared memory.
inline bool crowds_banks(const TileAxis& axis, int unit_bytes) {
  return axis.extent >= 8 && axis.out_stride <= 4 * unit_bytes &&
         axis.in_stride % (2 * kVectorBytes) == 0;
}

// Derives everything else from the extents. `order` is by input stride.
inline void lay_out(Tile& tile, int unit_bytes, const std::vector<int>& order) {
  tile.units = 1;
  tile.in_line_bytes = tile.uncut_in_bytes = tile.out_line_bytes = unit_bytes;
  bool is_cut = false;
  for (const int i : order) {
    TileAxis& axis = tile.axes[i];
    const int64_t stride = std::abs(axis.in_stride), reach = (axis.extent - 1) * stride;
    tile.units *= axis.extent;
    // Reading through a gap of less than a sector costs nothing.
    if (!is_cut && stride < tile.uncut_in_bytes + kSectorBytes) tile.uncut_in_bytes += reach;
    is_cut |= axis.extent < axis.size;
    axis.is_in_line =
        stride < tile.in_line_bytes + (crowds_banks(axis, unit_bytes) ? 0 : kSectorBytes);
    if (axis.is_in_line) tile.in_line_bytes += reach;
    axis.staged_stride = axis.in_stride;
  }
  // A line is staged as the aligned vectors that cover it, which no other line may share.
  int64_t span = tile.in_line_bytes;
  for (const int i : order) {
    TileAxis& axis = tile.axes[i];
    if (axis.is_in_line || axis.extent == 1) continue;
    // An odd count of vectors spreads the lines over the banks.
    const int64_t pitch = (ceil_div(span + kVectorBytes - 1, kVectorBytes) | 1) * kVectorBytes;
    axis.staged_stride = pitch + (axis.in_stride & (kVectorBytes - 1));
    span += (axis.extent - 1) * axis.staged_stride;
  }
  tile.staged_bytes = round_up(span + kVectorBytes - 1, kVectorBytes);
  for (const TileAxis& axis : tile.axes) {
    if (axis.out_stride == tile.out_line_bytes) tile.out_line_bytes *= axis.extent;
  }
}

// Where output lines are cut at misaligned places, tiles overlap by a vector. Each can then write
// whole vectors only, which takes a fraction of the requests that their ragged edges would.
inline void overlap_misaligned_lines(Tile& tile) {
  const auto cut =
      std::ranges::find_if(tile.axes, [](const TileAxis& axis) { return axis.extent < axis.size; });
  if (cut == tile.axes.end() || tile.out_line_bytes < 6 * kVectorBytes) return;
  const int64_t overlap = ceil_div<int64_t>(kVectorBytes, cut->out_stride);
  const bool is_aligned =
      alignment_of(std::gcd(cut->extent, cut->size) * cut->out_stride) == kVectorBytes;
  if (is_aligned || 8 * overlap > cut->extent) return;
  cut->overlap = overlap;
  // That may take one more tile, among which the axis is shared evenly again.
  const int64_t covered = cut->size - overlap;
  cut->extent = ceil_div(covered, ceil_div(covered, cut->step())) + overlap;
}

}  // namespace tile_detail

// Grows the two lines in turn until the tile has `most_units`, or stages `most_staged_bytes`.
inline Tile plan_tile(std::vector<TileAxis> axes, int unit_bytes, int64_t most_units,
                      int64_t most_staged_bytes) {
  using namespace tile_detail;
  Tile tile{std::move(axes)}, grown;
  const std::vector<int> input_order = by_input_stride(tile);
  lay_out(tile, unit_bytes, input_order);
  const auto grow_first_of = [&](const std::vector<int>& order) {
    const auto partial =
        std::ranges::find_if(order, [&](int i) { return tile.axes[i].extent < tile.axes[i].size; });
    if (partial == order.end()) return false;
    grown = tile;
    TileAxis& axis = grown.axes[*partial];
    const int64_t room = most_units / (tile.units / axis.extent);
    // As even as the size allows, since the last tile repeats part of the one before.
    const int64_t limit =
        std::min({axis.size, 2 * int64_t(std::bit_ceil(uint64_t(axis.extent))), room});
    const int64_t even = ceil_div(axis.size, ceil_div(axis.size, limit));
    const int64_t aligned = round_up(even, kVectorBytes / unit_bytes);
    axis.extent = even < axis.size && even > 4 * kVectorBytes / unit_bytes && aligned <= limit
                      ? aligned
                      : even;
    lay_out(grown, unit_bytes, input_order);
    if (grown.units <= tile.units || grown.staged_bytes > most_staged_bytes) return false;
    std::swap(tile, grown);
    return true;
  };
  std::vector<int> output_order = input_order;
  std::ranges::sort(output_order);
  while (true) {
    const bool input_first = 2 * tile.uncut_in_bytes <= tile.out_line_bytes + kVectorBytes;
    if (!grow_first_of(input_first ? input_order : output_order) &&
        !grow_first_of(input_first ? output_order : input_order))
      break;
  }
  grown = tile;
  overlap_misaligned_lines(grown);
  lay_out(grown, unit_bytes, input_order);
  return grown.staged_bytes <= most_staged_bytes ? grown : tile;
}

// The axes that the tile cuts, fastest first. The input's innermost follows the output's, so that
// tiles in flight together continue each other's lines on both sides.
inline std::vector<TileAxis> walk_order(const Tile& tile) {
  std::vector<TileAxis> cut = tile.axes;
  std::erase_if(cut, [](const TileAxis& axis) { return axis.extent == axis.size; });
  const auto innermost = std::ranges::min_element(
      cut, {}, [](const TileAxis& axis) { return std::abs(axis.in_stride); });
  if (innermost != cut.begin()) std::rotate(cut.begin() + 1, innermost, innermost + 1);
  return cut;
}

}  // namespace gpuops::layout
