// A stable sort of a scatter's entries on some bits of their keys.
#pragma once

#include "kernels/scatter/entries.cuh"

namespace gpuops::scatter {

template <class Key, class Value>
struct Sort {
  Entries<Key> entries;
  int begin_bit, end_bit;
  // An entry's value is its element of these updates, or its number if there are none.
  const std::byte* updates = nullptr;
  int element_bytes = 0;
  // The output, if it is to be cleared on the way, which may spare a launch.
  Cleared cleared{};

  template <int N>
  __device__ void list(const Key (&numbers)[N], Key (&keys)[N], Value (&values)[N]) const {
    Offsets<Key, kOperands> at[N];
    entries.offsets(numbers, at);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      values[i] = !updates ? numbers[i]
                  : sizeof(Value) == 2 && element_bytes == 1
                      ? Value(updates[at[i][kUpdate]])
                      : reinterpret_cast<const Value*>(updates)[at[i][kUpdate]];
    }
    entries.read_keys(at, keys);
  }
};

// `sorted` then points to one of the two buffers of `space`.
template <class Key, class Value>
cudaError_t sort_entries(const Sort<Key, Value>& sort, Pairs<Key, Value>& sorted, SortSpace space,
                         cudaStream_t stream);

// The buffer that a sort of 32-bit keys and values is expected to end in.
int likely_sorted_buffer(int64_t count, int bits);

// The bits that tell this many keys apart, and kOutside from the last of them.
template <class Key>
int key_bits(uint64_t keys) {
  return clamp<int>(std::bit_width(keys), 1, 8 * sizeof(Key));
}

template <class Key, class Value>
Pairs<Key, Value> pairs_in(const SortSpace& space, int buffer) {
  return {reinterpret_cast<Key*>(space.keys[buffer]),
          reinterpret_cast<Value*>(space.values[buffer])};
}

}  // namespace gpuops::scatter
