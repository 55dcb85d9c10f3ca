#include "kernels/layout/tile_plan.h"

#include <random>

#include "check.h"

using namespace gpuops;
using namespace gpuops::layout;

constexpr int64_t kMostUnits = 8192, kMostStagedBytes = 24 * 1024;

void test_transpose_has_long_lines_on_both_sides() {
  const Tile tile = plan_tile({{4096, 8192, 2}, {4096, 2, 8192}}, 2, kMostUnits, kMostStagedBytes);
  CHECK(tile.units == kMostUnits && tile.in_line_bytes >= 128 && tile.out_line_bytes >= 128);
  CHECK(tile.axes[0].overlap == 0);
  CHECK(plan_tile({{4097, 8192, 2}, {4096, 2, 8194}}, 2, kMostUnits, kMostStagedBytes)
            .axes[0]
            .overlap == 8);
}

void test_a_short_input_axis_is_read_whole() {
  const Tile tall =
      plan_tile({{1 << 20, 44, 4}, {11, 4, 4 << 20}}, 4, kMostUnits / 4, kMostStagedBytes);
  CHECK(tall.axes[1].extent == 11);
}

void test_rows_that_would_share_banks_are_padded() {
  const Tile tile =
      plan_tile({{1 << 20, 64, 1}, {64, 1, 1 << 20}}, 1, kMostUnits, kMostStagedBytes);
  CHECK(tile.axes[1].extent == 64 && tile.axes[0].staged_stride == 80);
}

void test_overlapping_tiles_share_their_axis_evenly() {
  const Tile tile =
      plan_tile({{5, 114 * 8192, 1}, {114, 8192, 5}, {8192, 1, 570}}, 1, 24576, 36864);
  const TileAxis& cut = tile.axes[1];
  CHECK(cut.overlap > 0 && ceil_div(cut.size - cut.overlap, cut.step()) * cut.extent <= 128);
}

void test_tiles_are_walked_along_both_lines_first() {
  const Tile tile = plan_tile({{999, 999 * 999, 1}, {999, 999, 999}, {999, 1, 999 * 999}}, 1,
                              kMostUnits, kMostStagedBytes);
  const std::vector<TileAxis> order = walk_order(tile);
  CHECK(order.size() == 3 && order[0].out_stride == 1 && order[1].in_stride == 1);
  CHECK(walk_order(plan_tile({{3, 5, 1}, {5, 1, 3}}, 1, kMostUnits, kMostStagedBytes)).empty());
}

void test_random_plans_keep_their_limits() {
  std::mt19937_64 random(0);
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<TileAxis> axes(1 + random() % 5);
    int64_t out_stride = 1;
    for (TileAxis& axis : axes) {
      axis = {int64_t(2 + random() % (2 << random() % 10)),
              int64_t(random() % (2 << random() % 14)) - 3, out_stride};
      out_stride *= axis.size;
    }
    const Tile tile = plan_tile(axes, 1, kMostUnits, kMostStagedBytes);
    CHECK(tile.units <= kMostUnits && tile.staged_bytes <= kMostStagedBytes);
    int64_t last_byte = kVectorBytes - 1;
    for (const TileAxis& axis : tile.axes) {
      CHECK(axis.step() >= 1 && axis.extent <= axis.size);
      CHECK((axis.staged_stride - axis.in_stride) % kVectorBytes == 0);
      last_byte += (axis.extent - 1) * std::abs(axis.staged_stride);
    }
    CHECK(last_byte < tile.staged_bytes);
  }
}

int main() {
  test_transpose_has_long_lines_on_both_sides();
  test_a_short_input_axis_is_read_whole();
  test_rows_that_would_share_banks_are_padded();
  test_overlapping_tiles_share_their_axis_evenly();
  test_tiles_are_walked_along_both_lines_first();
  test_random_plans_keep_their_limits();
}
