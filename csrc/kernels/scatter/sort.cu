// CUB's sort is slow to compile, so its few instances stand alone here.
#include "kernels/scatter/sort.cuh"

#include <cub/device/device_radix_sort.cuh>

#include "core/launch.cuh"
#include "kernels/scatter/grid_sort.h"

namespace gpuops::scatter {
namespace {

constexpr int kUnroll = 4;
constexpr int kCubDigitBits = 8;

// Past a few million entries CUB's sort is faster, on an H100. That comes later if it needs a pass
// more.
bool is_sorted_in_grid(int64_t count, int bits) {
  const bool saves_a_pass = ceil_div(bits, kDigitBits) < ceil_div(bits, kCubDigitBits);
  return count <= (saves_a_pass ? 4 << 20 : 2 << 20);
}

template <class Key, class Value>
__global__ void __launch_bounds__(kBlockThreads)
    list_entries(const __grid_constant__ Sort<Key, Value> sort, Pairs<Key, Value> pairs) {
  Key numbers[kUnroll], keys[kUnroll];
  Value values[kUnroll];
  const auto number = [](int i) {
    return FlatTiling<kUnroll>::template item<Key>(blockIdx.x, threadIdx.x, i);
  };
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) numbers[i] = min(number(i), sort.entries.count - 1);
  sort.list(numbers, keys, values);
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    if (number(i) >= sort.entries.count) break;
    pairs.keys[numbers[i]] = keys[i];
    pairs.values[numbers[i]] = values[i];
  }
}

template <class Key, class Value>
cudaError_t sort_with_cub(const Sort<Key, Value>& sort, Pairs<Key, Value>& sorted, SortSpace space,
                          cudaStream_t stream) {
  const Key count = sort.entries.count;
  const auto pairs = pairs_in<Key, Value>(space, 0), spare = pairs_in<Key, Value>(space, 1);
  cub::DoubleBuffer keys(pairs.keys, spare.keys);
  cub::DoubleBuffer values(pairs.values, spare.values);
  size_t bytes = 0;
  // Given no storage, CUB only says how much it needs.
  const auto sort_with = [&](void* storage) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, count, sort.begin_bit,
                                           sort.end_bit, stream);
  };
  GPUOPS_TRY(sort_with(nullptr));
  void* const storage = space.state.take<std::byte>(bytes);
  if (!space.state.fits()) return kScratchTooSmall;
  GPUOPS_TRY(
      launch(list_entries<Key, Value>, {FlatTiling<kUnroll>::blocks(count)}, stream, sort, pairs));
  GPUOPS_TRY(sort_with(storage));
  sorted = {keys.Current(), values.Current()};
  return sort.cleared.data ? clear_all(sort.cleared, stream) : cudaSuccess;
}

}  // namespace

int likely_sorted_buffer(int64_t count, int bits) {
  return (is_sorted_in_grid(count, bits) ? ceil_div(bits, kDigitBits) - 1
                                         : ceil_div(bits, kCubDigitBits)) %
         2;
}

template <class Key, class Value>
cudaError_t sort_entries(const Sort<Key, Value>& sort, Pairs<Key, Value>& sorted, SortSpace space,
                         cudaStream_t stream) {
  if (!space.state.fits()) return kScratchTooSmall;
  if constexpr (std::is_same_v<Pairs<Key, Value>, Pairs<uint32_t, uint32_t>>) {
    if (is_sorted_in_grid(sort.entries.count, sort.end_bit - sort.begin_bit))
      return sort_in_grid(sort, sorted, space, stream);
  }
  return sort_with_cub(sort, sorted, space, stream);
}

#define GPUOPS_INSTANTIATE(Key, Value)                                                      \
  template cudaError_t sort_entries(const Sort<Key, Value>&, Pairs<Key, Value>&, SortSpace, \
                                    cudaStream_t)
GPUOPS_INSTANTIATE(uint32_t, uint16_t);
GPUOPS_INSTANTIATE(uint32_t, uint32_t);
GPUOPS_INSTANTIATE(uint32_t, uint64_t);
GPUOPS_INSTANTIATE(uint64_t, uint64_t);

}  // namespace gpuops::scatter
