// CUB's sort is slow to compile, so its few instances stand alone here.
#include "kernels/scatter/sort.cuh"

#include <cub/device/device_radix_sort.cuh>

#include "core/launch.cuh"
#include "kernels/scatter/grid_sort.h"

namespace gpuops {
namespace {

constexpr int kUnroll = 4;

template <class Key, class Value>
__global__ void __launch_bounds__(kBlockThreads)
    list_entries(const __grid_constant__ Sort<Key, Value> sort, Pairs<Key, Value> pairs) {
  Key numbers[kUnroll], keys[kUnroll];
  Value values[kUnroll];
  const auto number = [](int i) {
    return FlatTiling<kUnroll>::template item<Key>(blockIdx.x, threadIdx.x, i);
  };
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) numbers[i] = lesser(number(i), sort.entries.count - 1);
  sort.list(numbers, keys, values);
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    if (number(i) >= sort.entries.count) break;
    pairs.keys[numbers[i]] = keys[i];
    pairs.values[numbers[i]] = values[i];
  }
}

template <class Key, class Value>
cudaError_t sort_with_cub(const Sort<Key, Value>& sort, Pairs<Key, Value>& sorted, Scratch& scratch,
                          cudaStream_t stream) {
  const Key count = sort.entries.count;
  const auto pairs = Pairs<Key, Value>::take(scratch, count);
  const auto spare = Pairs<Key, Value>::take(scratch, count);
  cub::DoubleBuffer keys(pairs.keys, spare.keys);
  cub::DoubleBuffer values(pairs.values, spare.values);
  size_t bytes = 0;
  const auto run = [&](void* storage) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, count, sort.begin_bit,
                                           sort.end_bit, stream);
  };
  GPUOPS_TRY(run(nullptr));
  // Taken from a copy: the storage is free again once the sort has run.
  Scratch rest = scratch;
  void* storage = rest.take<std::byte>(bytes);
  if (!rest.fits()) return kScratchTooSmall;
  GPUOPS_TRY(
      launch(list_entries<Key, Value>, {FlatTiling<kUnroll>::blocks(count)}, stream, sort, pairs));
  GPUOPS_TRY(run(storage));
  sorted = {keys.Current(), values.Current()};
  return sort.zeroed ? cudaMemsetAsync(sort.zeroed, 0, sort.zeroed_bytes, stream) : cudaSuccess;
}

}  // namespace

template <class Key, class Value>
cudaError_t sort_entries(const Sort<Key, Value>& sort, Pairs<Key, Value>& sorted, Scratch& scratch,
                         cudaStream_t stream) {
  if constexpr (std::is_same_v<Pairs<Key, Value>, Pairs<uint32_t, uint32_t>>) {
    if (sort.entries.count <= kMostSortedInGrid) return sort_in_grid(sort, sorted, scratch, stream);
  }
  return sort_with_cub(sort, sorted, scratch, stream);
}

#define GPUOPS_INSTANTIATE(Key, Value)                                                     \
  template cudaError_t sort_entries(const Sort<Key, Value>&, Pairs<Key, Value>&, Scratch&, \
                                    cudaStream_t)
GPUOPS_INSTANTIATE(uint32_t, uint16_t);
GPUOPS_INSTANTIATE(uint32_t, uint32_t);
GPUOPS_INSTANTIATE(uint32_t, uint64_t);
GPUOPS_INSTANTIATE(uint64_t, uint64_t);

}  // namespace gpuops
