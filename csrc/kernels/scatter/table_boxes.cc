#include "kernels/scatter/table_boxes.h"

namespace gpuops {
namespace {

// This many columns side by side read whole sectors.
constexpr int64_t kWideColumns = 16;
// The terms or bins that repay a block's start.
constexpr int64_t kLeastWork = 4096;

// Wider boxes use more of each sector, but may need more ranges, and leave fewer blocks.
int64_t choose_columns(const ScatterJob& job, int64_t entries, int64_t most_bins,
                       int64_t resident_blocks) {
  const int64_t size = job.out.shape[job.axis], all_columns = job.out_elements() / size;
  // A box of many terms is shared among blocks, so even few fill the GPU.
  const int64_t least_blocks = entries > kLeastWork ? 0 : resident_blocks;
  const auto cost = [&](int64_t columns) {
    const int64_t ranges = ceil_div(size, most_bins / columns);
    const double per_box = entries * (columns + 2.0) + size / ranges * (1 + columns / 8.0);
    return greater<double>(double(ranges) * all_columns / columns, least_blocks) * per_box;
  };
  int64_t best = 1;
  for (int64_t columns = 2; columns <= lesser(job.step, kWideColumns); ++columns) {
    if (cost(columns) < cost(best)) best = columns;
  }
  return greater(best, kLeastWork / greater(entries, size));
}

}  // namespace

TableBoxes::TableBoxes(const ScatterJob& job, int64_t most_bins, int channels,
                       int64_t resident_blocks) {
  const auto is_kept = [](const ScatterJob::Axis& axis) { return axis.strides[kOut] != 0; };
  int64_t entries = 1;
  for (const auto& axis : job.axes) entries *= is_kept(axis) ? 1 : axis.size;
  const int64_t size = job.out.shape[job.axis];
  const int64_t wanted = choose_columns(job, entries, most_bins, resident_blocks);

  int64_t columns = 1;
  bool is_cut = false;
  for (int i = 0; i < int(job.axes.size()); ++i) {
    const ScatterJob::Axis& axis = job.axes[i];
    const bool is_inner = i < job.indexed_axis;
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
      extent = has_channels ? channels
                            : ceil_div(axis.size,
                                       ceil_div(axis.size, greater<int64_t>(wanted / columns, 1)));
      if (!has_channels) terms.add({extent, axis.strides});
      is_cut = has_channels || extent < axis.size;
      columns *= extent;
      if (is_inner) width = columns;
    }
  }
  rows = ceil_div(size, ceil_div(size, most_bins / columns));
  bins = rows * columns;
}

}  // namespace gpuops
