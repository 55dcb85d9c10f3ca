// Plans a strided copy as boxes of the index space, each of which is read in long runs of the
// input, rearranged in shared memory, and written in long runs of the output.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "core/geometry.h"

namespace gpuops {

// Strides are in bytes.
struct BoxAxis {
  int64_t size, in_stride, out_stride;
  int64_t extent = 1;         // Of the box. The last box on an axis is moved back to be whole.
  int64_t staged_stride = 0;  // In shared memory, where it is the input's modulo a vector.
  int64_t overlap = 0;        // Of one box with the next.
  bool is_in_run = false;     // Whether it lies along a run of the input, instead of across them.

  int64_t step() const { return extent - overlap; }
};

struct Box {
  std::vector<BoxAxis> axes;  // In the output's order, innermost first.
  int64_t units = 1;
  int64_t in_run_bytes = 0, out_run_bytes = 0;
  int64_t uncut_in_bytes = 0;  // Read in one stretch, up to the first gap that the box leaves.
  int64_t staged_bytes = 0;
};

namespace box_detail {

inline std::vector<int> by_input_stride(const Box& box) {
  std::vector<int> order(box.axes.size());
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  std::ranges::stable_sort(order, {}, [&](int i) { return std::abs(box.axes[i].in_stride); });
  return order;
}

// Whether a warp's lanes, which run along this axis, would meet in a few banks of shared memory.
inline bool crowds_banks(const BoxAxis& axis, int unit_bytes) {
  return axis.extent >= 8 && axis.out_stride <= 4 * unit_bytes &&
         axis.in_stride % (2 * kVectorBytes) == 0;
}

// Derives everything else from the extents. `order` is by input stride.
inline void lay_out(Box& box, int unit_bytes, const std::vector<int>& order) {
  box.units = 1;
  box.in_run_bytes = box.uncut_in_bytes = box.out_run_bytes = unit_bytes;
  bool is_cut = false;
  for (const int i : order) {
    BoxAxis& axis = box.axes[i];
    const int64_t stride = std::abs(axis.in_stride), reach = (axis.extent - 1) * stride;
    box.units *= axis.extent;
    // Reading through a gap of less than a sector costs nothing.
    if (!is_cut && stride < box.uncut_in_bytes + kSectorBytes) box.uncut_in_bytes += reach;
    is_cut |= axis.extent < axis.size;
    axis.is_in_run =
        stride < box.in_run_bytes + (crowds_banks(axis, unit_bytes) ? 0 : kSectorBytes);
    if (axis.is_in_run) box.in_run_bytes += reach;
    axis.staged_stride = axis.in_stride;
  }
  // A run is staged as the aligned vectors that cover it, which no other run may share.
  int64_t span = box.in_run_bytes;
  for (const int i : order) {
    BoxAxis& axis = box.axes[i];
    if (axis.is_in_run || axis.extent == 1) continue;
    // An odd count of vectors spreads the runs over the banks.
    const int64_t pitch = (ceil_div(span + kVectorBytes - 1, kVectorBytes) | 1) * kVectorBytes;
    axis.staged_stride = pitch + (axis.in_stride & (kVectorBytes - 1));
    span += (axis.extent - 1) * axis.staged_stride;
  }
  box.staged_bytes = round_up(span + kVectorBytes - 1, kVectorBytes);
  for (const BoxAxis& axis : box.axes) {
    if (axis.out_stride == box.out_run_bytes) box.out_run_bytes *= axis.extent;
  }
}

// Where output runs are cut at misaligned places, boxes overlap by a vector. Each can then write
// whole vectors only, which takes a fraction of the requests that their ragged edges would.
inline void overlap_misaligned_runs(Box& box) {
  const auto cut =
      std::ranges::find_if(box.axes, [](const BoxAxis& axis) { return axis.extent < axis.size; });
  if (cut == box.axes.end() || box.out_run_bytes < 6 * kVectorBytes) return;
  const int64_t overlap = ceil_div<int64_t>(kVectorBytes, cut->out_stride);
  const bool is_aligned =
      alignment_of(std::gcd(cut->extent, cut->size) * cut->out_stride) == kVectorBytes;
  if (is_aligned || 8 * overlap > cut->extent) return;
  cut->overlap = overlap;
  // That may take one more box, among which the axis is shared evenly again.
  const int64_t covered = cut->size - overlap;
  cut->extent = ceil_div(covered, ceil_div(covered, cut->step())) + overlap;
}

}  // namespace box_detail

// Grows the two runs in turn until the box has `most_units`, or stages `most_staged_bytes`.
inline Box plan_box(std::vector<BoxAxis> axes, int unit_bytes, int64_t most_units,
                    int64_t most_staged_bytes) {
  using namespace box_detail;
  Box box{std::move(axes)}, grown;
  const std::vector<int> input_order = by_input_stride(box);
  lay_out(box, unit_bytes, input_order);
  const auto grow_first_of = [&](const std::vector<int>& order) {
    const auto partial =
        std::ranges::find_if(order, [&](int i) { return box.axes[i].extent < box.axes[i].size; });
    if (partial == order.end()) return false;
    grown = box;
    BoxAxis& axis = grown.axes[*partial];
    const int64_t room = most_units / (box.units / axis.extent);
    // As even as the size allows, since the last box repeats part of the one before.
    const int64_t limit =
        std::min({axis.size, 2 * int64_t(std::bit_ceil(uint64_t(axis.extent))), room});
    const int64_t even = ceil_div(axis.size, ceil_div(axis.size, limit));
    const int64_t aligned = round_up(even, kVectorBytes / unit_bytes);
    axis.extent = even < axis.size && even > 4 * kVectorBytes / unit_bytes && aligned <= limit
                      ? aligned
                      : even;
    lay_out(grown, unit_bytes, input_order);
    if (grown.units <= box.units || grown.staged_bytes > most_staged_bytes) return false;
    std::swap(box, grown);
    return true;
  };
  std::vector<int> output_order = input_order;
  std::ranges::sort(output_order);
  while (true) {
    const bool input_first = 2 * box.uncut_in_bytes <= box.out_run_bytes + kVectorBytes;
    if (!grow_first_of(input_first ? input_order : output_order) &&
        !grow_first_of(input_first ? output_order : input_order))
      break;
  }
  grown = box;
  overlap_misaligned_runs(grown);
  lay_out(grown, unit_bytes, input_order);
  return grown.staged_bytes <= most_staged_bytes ? grown : box;
}

// The axes that the box cuts, fastest first. The input's innermost follows the output's, so that
// boxes in flight together continue each other's runs on both sides.
inline std::vector<BoxAxis> walk_order(const Box& box) {
  std::vector<BoxAxis> cut = box.axes;
  std::erase_if(cut, [](const BoxAxis& axis) { return axis.extent == axis.size; });
  const auto innermost = std::ranges::min_element(
      cut, {}, [](const BoxAxis& axis) { return std::abs(axis.in_stride); });
  if (innermost != cut.begin()) std::rotate(cut.begin() + 1, innermost, innermost + 1);
  return cut;
}

}  // namespace gpuops
