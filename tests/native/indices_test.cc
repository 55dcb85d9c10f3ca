#include "core/indices.h"

#include <limits>

#include "check.h"

using namespace gpuops;

using Wide = __int128;

// The position, or -1, in arithmetic that cannot overflow.
Wide expected(Wide index, Wide size, Mode mode) {
  if (mode == Mode::kWrap) return (index % size + size) % size;
  if (mode != Mode::kDrop && index < 0) index += size;
  if (0 <= index && index < size) return index;
  if (mode == Mode::kClip) return index < 0 ? 0 : size - 1;
  return -1;
}

template <class Offset>
void test_axis(int64_t size) {
  const Wide n = size, one = 1;
  for (const Mode mode : {Mode::kFill, Mode::kClip, Mode::kWrap, Mode::kDrop}) {
    if (!has_positions_for(mode, size)) continue;
    for (const Wide edge : {Wide{0}, n, 2 * n, one << 31, one << 32, one << 63}) {
      for (int step = -9; step <= 9; ++step) {
        for (const int64_t bits : {int64_t(edge + step), int64_t(step - edge)}) {
          for (const bool is_signed : {false, true}) {
            const Wide index = is_signed ? Wide{bits} : Wide{uint64_t(bits)};
            const Wide position = expected(index, n, mode);
            const IndexRange range{size, mode, is_signed};
            CHECK(range.resolve<Offset>(bits) ==
                  (position < 0 ? kOutside<Offset> : Offset(position)));
          }
        }
      }
    }
  }
}

int main() {
  for (const int64_t size : {0, 1, 2, 3, 7, 256, std::numeric_limits<int32_t>::max()}) {
    test_axis<uint32_t>(size);
    test_axis<uint64_t>(size);
  }
  test_axis<uint64_t>((int64_t{1} << 32) + 1);
  test_axis<uint64_t>(std::numeric_limits<int64_t>::max());
}
