// CUB's sort is slow to compile, so its few instances stand alone here.
#include "kernels/scatter/sort.cuh"

#include <cub/device/device_radix_sort.cuh>

#include "core/launch.cuh"
#include "kernels/scatter/grid_sort.h"

namespace gpuops::scatter {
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
cudaError_t sort_with_cub(const Job& job, const Sort<Key, Value>& sort, Pairs<Key, Value>& sorted,
                          SortSpace space) {
  const Key count = sort.entries.count;
  const auto pairs = pairs_in<Key, Value>(space, 0), spare = pairs_in<Key, Value>(space, 1);
  cub::DoubleBuffer keys(pairs.keys, spare.keys);
  cub::DoubleBuffer values(pairs.values, spare.values);
  size_t bytes = 0;
  // Given no storage, CUB only says how much it needs.
  const auto sort_with = [&](void* storage) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, count, sort.begin_bit,
                                           sort.end_bit, job.stream);
  };
  GPUOPS_TRY(sort_with(nullptr));
  void* const storage = space.state.take<std::byte>(bytes);
  if (!space.state.fits()) return kScratchTooSmall;
  GPUOPS_TRY(launch(list_entries<Key, Value>, {FlatTiling<kUnroll>::blocks(count)}, job.stream,
                    sort, pairs));
  GPUOPS_TRY(sort_with(storage));
  sorted = {keys.Current(), values.Current()};
  return sort.cleared.data ? job.clear_output() : cudaSuccess;
}

}  // namespace

template <class Key, class Value>
cudaError_t sort_entries(const Job& job, const Sort<Key, Value>& sort, Pairs<Key, Value>& sorted,
                         Scratch& scratch) {
  const SortSpace space(scratch, sort.entries.count, sizeof(Key), sizeof(Value));
  if (!space.state.fits()) return kScratchTooSmall;
  if constexpr (std::is_same_v<Pairs<Key, Value>, Pairs<uint32_t, uint32_t>>) {
    if (sort.entries.count <= kMostSortedInGrid)
      return sort_in_grid(sort, sorted, space, job.stream);
  }
  return sort_with_cub(job, sort, sorted, space);
}

#define GPUOPS_INSTANTIATE(Key, Value)                                                       \
  template cudaError_t sort_entries(const Job&, const Sort<Key, Value>&, Pairs<Key, Value>&, \
                                    Scratch&)
GPUOPS_INSTANTIATE(uint32_t, uint16_t);
GPUOPS_INSTANTIATE(uint32_t, uint32_t);
GPUOPS_INSTANTIATE(uint32_t, uint64_t);
GPUOPS_INSTANTIATE(uint64_t, uint64_t);

}  // namespace gpuops::scatter
