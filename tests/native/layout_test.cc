#include "core/layout.h"

#include <vector>

#include "check.h"

using namespace gpuops;
using Sizes = std::vector<int64_t>;

Layout<2> broadcast(const Sizes& out, const Sizes& a, const Sizes& b) {
  return Layout<2>::of({out}, [&](int axis) {
    return std::array{Shape{a}.broadcast_stride(axis), Shape{b}.broadcast_stride(axis)};
  });
}

void test_merging() {
  CHECK(broadcast({2, 3, 4}, {2, 3, 4}, {}).rank() == 1);
  CHECK(broadcast({1, 1}, {1, 1}, {1}).rank() == 0);
  const auto layout = broadcast({2, 3, 1, 4, 5}, {2, 3, 1, 4, 5}, {4, 5});
  CHECK(layout.rank() == 2 && layout[0].size == 20 && layout[1].size == 6);
  CHECK(layout[1].strides[0] == 20 && layout[1].strides[1] == 0);
  CHECK(layout.count() == 120 && layout.outer().count() == 6);
  CHECK(broadcast(Sizes(8, 2), Sizes(8, 2), {2, 1, 2, 1, 2, 1, 2}).fits());
  CHECK(!broadcast(Sizes(9, 2), Sizes(9, 2), {2, 1, 2, 1, 2, 1, 2, 1}).fits());
}

template <class Offset>
void test_indexer() {
  const Indexer<Offset, 2> indexer(broadcast({3, 5, 7}, {3, 1, 7}, {5, 1}));
  for (Offset at = 0; at < 3 * 5 * 7; ++at) {
    CHECK(indexer(at)[0] == at / 35 * 7 + at % 7 && indexer(at)[1] == at / 7 % 5);
  }
}

void test_shapes() {
  const Sizes small{5, 1}, large{3, 5, 7}, other{4, 7};
  CHECK(Shape{small}.broadcasts_to({large}) && !Shape{large}.broadcasts_to({small}));
  CHECK(!Shape{other}.broadcasts_to({large}) && Shape{other}.broadcasts_to({large}, 1));
  CHECK(Shape{large}.leading(2).count() == 3 && Shape{small}.leading(3).count() == 1);
}

int main() {
  test_merging();
  test_indexer<uint32_t>();
  test_indexer<uint64_t>();
  test_shapes();
}
