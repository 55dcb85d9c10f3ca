#include "kernels/attention/mask.h"

#include <initializer_list>

#include "check.h"

using namespace gpuops;
using namespace gpuops::attention;

// The definition, one pair at a time.
bool sees(const Reach& reach, int64_t query, int64_t key) {
  const int64_t distance = key - query - reach.shift;
  const int64_t into_chunk = distance + query % reach.chunk.value();
  return -reach.left <= distance && distance <= reach.right && -reach.before <= into_chunk &&
         into_chunk < reach.after;
}

void test_queries(const Reach& reach, Range queries) {
  const auto is_seen = [&](int key) {
    for (int query = queries.begin; query < queries.end; ++query) {
      if (sees(reach, query, key)) return true;
    }
    return false;
  };
  const Range keys = reach.keys_of(queries);
  // Around both ends, which may be kUnlimited away, and around the queries themselves.
  for (const int middle : {keys.begin, keys.end, queries.begin + reach.shift}) {
    for (int key = middle - 20; key <= middle + 20; ++key) {
      CHECK(keys.contains(key) == is_seen(key));
    }
  }
}

void test_reach(const Reach& reach) {
  for (const int start : {0, kMaxSequence - 16}) {
    for (int first = start; first < start + 8; ++first) {
      for (const int count : {1, 2, 9}) test_queries(reach, {first, first + count});
    }
  }
}

int main() {
  for (const int shift : {-6, 0, 12}) {
    for (const int left : {0, 1, 5, kUnlimited}) {
      for (const int right : {0, 2, kUnlimited}) {
        test_reach({shift, left, right, Divisor<uint32_t>(1), kUnlimited, kUnlimited});
        for (const int chunk : {1, 3, 6}) {
          for (const int before : {0, 2 * chunk, kUnlimited}) {
            test_reach({shift, left, right, Divisor<uint32_t>(chunk), before, chunk});
          }
        }
      }
    }
  }
}
