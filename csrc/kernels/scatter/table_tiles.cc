#include "kernels/scatter/table_tiles.h"

namespace gpuops::scatter {
namespace {

// This many columns side by side read whole sectors.
constexpr int64_t kWideColumns = 16;
// The terms or bins that repay a block's start.
constexpr int64_t kLeastWork = 4096;

// Wider tiles use more of each sector, but may need more ranges, and leave fewer blocks.
int64_t choose_columns(const Problem& problem, int64_t entries, int64_t most_bins) {
  const int64_t size = problem.axis_size(), all_columns = problem.outputs() / size;
  // A tile of many terms is shared among blocks, so even few fill the GPU.
  const int64_t least_blocks = entries > kLeastWork ? 0 : 2 * kNominalMultiprocessors;
  const auto cost = [&](int64_t columns) {
    const int64_t ranges = ceil_div(size, most_bins / columns);
    const double per_tile = entries * (columns + 2.0) + size / ranges * (1 + columns / 8.0);
    return max<double>(double(ranges) * all_columns / columns, least_blocks) * per_tile;
  };
  int64_t best = 1;
  for (int64_t columns = 2; columns <= min(problem.step, kWideColumns); ++columns) {
    if (cost(columns) < cost(best)) best = columns;
  }
  return max(best, kLeastWork / max(entries, size));
}

}  // namespace

TableTiles::TableTiles(const Problem& problem, int channels) {
  const int64_t most_bins = kMaxTableBytes / problem.accumulator_bytes();
  const auto is_kept = [](const Problem::Axis& axis) { return axis.strides[kOut] != 0; };
  int64_t entries = 1;
  for (const auto& axis : problem.axes) entries *= is_kept(axis) ? 1 : axis.size;
  const int64_t size = problem.axis_size();
  const int64_t wanted = choose_columns(problem, entries, most_bins);

  int64_t columns = 1;
  bool is_cut = false;
  for (int i = 0; i < int(problem.axes.size()); ++i) {
    const Problem::Axis& axis = problem.axes[i];
    const bool is_inner = i < problem.indexed_axis;
    if (!is_kept(axis)) {
      terms.add(axis);
    } else if (is_cut || (!is_inner && size * columns > most_bins)) {
      is_cut = true;
      outer.add(axis);
    } else {
      has_channels = !is_inner && axis.strides[kIndex] == 0 && wanted < channels * columns &&
                     1 < channels && channels <= axis.size &&
                     channels * size * columns <= most_bins;
      cut = axis;
      extent = has_channels
                   ? channels
                   : ceil_div(axis.size, ceil_div(axis.size, max<int64_t>(wanted / columns, 1)));
      if (!has_channels) terms.add({extent, axis.strides});
      is_cut = has_channels || extent < axis.size;
      columns *= extent;
      if (is_inner) width = columns;
    }
  }
  rows = ceil_div(size, ceil_div(size, most_bins / columns));
  bins = rows * columns;
}

}  // namespace gpuops::scatter
