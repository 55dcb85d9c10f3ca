// Built with AddressSanitizer, so a read past the array fails too.
#include "core/source.h"

#include <vector>

#include "check.h"

using namespace gpuops;

template <int kBytes>
void test_every_window(int64_t size) {
  std::vector<std::byte> bytes(size);
  for (int i = 0; i < size; ++i) bytes[i] = std::byte(i + 1);
  const Source<uint32_t> source({bytes.data(), {Kind::kOpaque, 1}, {{&size, 1}}});
  for (int offset = -kBytes; offset < size; ++offset) {
    for (int begin = max(-offset, 0); begin <= kBytes; ++begin) {
      for (int end = begin; end <= min<int>(kBytes, size - offset); ++end) {
        Pack<kBytes> pack{};
        pack.blend(source.fetch<kBytes>(offset, begin, end).aligned(), begin, end);
        for (int i = 0; i < kBytes; ++i) {
          CHECK(pack.template get<uint8_t>(i) == (begin <= i && i < end ? offset + i + 1 : 0));
        }
      }
    }
  }
}

int main() {
  for (int size = 1; size <= 50; ++size) {
    test_every_window<2>(size);
    test_every_window<4>(size);
    test_every_window<8>(size);
    test_every_window<16>(size);
  }
}
