#include "core/geometry.h"

#include <algorithm>
#include <vector>

#include "check.h"
#include "core/dispatch.h"

using namespace gpuops;

template <int kUnroll>
void test_tiles_cover_each_item_once(int64_t items) {
  using Tiling = FlatTiling<kUnroll>;
  std::vector<int> visits(Tiling::blocks(items) * Tiling::kTileItems);
  CHECK(int64_t(visits.size()) >= items && int64_t(visits.size()) < items + Tiling::kTileItems);
  for (int block = 0; block < Tiling::blocks(items); ++block) {
    for (int thread = 0; thread < kBlockThreads; ++thread) {
      for (int step = 0; step < kUnroll; ++step) {
        ++visits.at(Tiling::template item<uint32_t>(block, thread, step));
      }
    }
  }
  CHECK(std::ranges::all_of(visits, [](int count) { return count == 1; }));
}

int main() {
  for (int64_t items : {1, 255, 256, 257, 1023, 1024, 1025, 5000}) {
    test_tiles_cover_each_item_once<1>(items);
    test_tiles_cover_each_item_once<4>(items);
  }
  CHECK(FlatTiling<4>::item<uint64_t>(1 << 23, 1, 0) == (uint64_t{1} << 33) + 1);
  CHECK(alignment_of(3) == 1 && alignment_of(12) == 4 && alignment_of(64) == kVectorBytes);
  const auto width = []<class Offset>() { return sizeof(Offset); };
  CHECK(dispatch_offset({1, 1 << 30}, width) == 4);
  CHECK(dispatch_offset({1, INT32_MAX}, width) == 8);
  for (int bytes : {1, 2, 4, 8, 16}) {
    CHECK(dispatch_width(bytes, []<int kBytes>() { return kBytes; }) == bytes);
  }
}
