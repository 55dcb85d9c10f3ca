// CUB's sort is slow to compile, so its few instances stand alone here.
#include "kernels/scatter/sort.h"

#include <cub/device/device_radix_sort.cuh>

#include "core/status.h"

namespace gpuops {

template <class Key, class Value>
cudaError_t sort_pairs(Pairs<Key, Value>& pairs, int64_t count, int begin_bit, int end_bit,
                       Scratch& scratch, cudaStream_t stream) {
  const auto spare = Pairs<Key, Value>::take(scratch, count);
  cub::DoubleBuffer keys(pairs.keys, spare.keys);
  cub::DoubleBuffer values(pairs.values, spare.values);
  size_t bytes = 0;
  const auto sort = [&](void* storage) {
    // Keys are always wide enough to count the pairs.
    if (pairs.are_inputs) {
      keys.selector = values.selector = 1;
      return cub::DeviceRadixSort::SortPairs(storage, bytes, pairs.keys, spare.keys, pairs.values,
                                             spare.values, Key(count), begin_bit, end_bit, stream);
    }
    return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, Key(count), begin_bit,
                                           end_bit, stream);
  };
  GPUOPS_TRY(sort(nullptr));
  // Taken from a copy: the storage is free again once the sort has run.
  Scratch rest = scratch;
  void* storage = rest.take<std::byte>(bytes);
  if (!rest.fits()) return kScratchTooSmall;
  GPUOPS_TRY(sort(storage));
  pairs = {keys.Current(), values.Current()};
  return cudaSuccess;
}

template cudaError_t sort_pairs(Pairs<uint32_t, uint16_t>&, int64_t, int, int, Scratch&,
                                cudaStream_t);
template cudaError_t sort_pairs(Pairs<uint32_t, uint32_t>&, int64_t, int, int, Scratch&,
                                cudaStream_t);
template cudaError_t sort_pairs(Pairs<uint32_t, uint64_t>&, int64_t, int, int, Scratch&,
                                cudaStream_t);
template cudaError_t sort_pairs(Pairs<uint64_t, uint64_t>&, int64_t, int, int, Scratch&,
                                cudaStream_t);

}  // namespace gpuops
