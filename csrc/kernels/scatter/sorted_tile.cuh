// A block's stable sort of a tile of pairs on one digit of their keys.
#pragma once

#include <cub/block/block_radix_rank.cuh>

#include "kernels/scatter/geometry.h"

namespace gpuops::scatter {

struct Digits {
  uint32_t shift, mask;

  // CUB calls this by name.
  __device__ uint32_t Digit(uint32_t key) const { return key >> shift & mask; }
};

template <class Value>
struct SortedTile {
  using Rank = cub::BlockRadixRankMatch<kSortThreads, kDigitBits, false>;

  union {
    typename Rank::TempStorage rank;
    struct {
      uint32_t keys[kSortTile];
      Value values[kSortTile];
    } pairs;
  };

  // Where in the unsorted tile a thread's pair lies.
  __device__ static uint32_t place(int pair) {
    return (threadIdx.x / kWarpSize * kPairsPerThread + pair) * kWarpSize + threadIdx.x % kWarpSize;
  }

  // Collective, and `pairs` may be read after a barrier. Returns where this thread's digit starts.
  __device__ uint32_t sort(uint32_t (&keys)[kPairsPerThread],
                           const Value (&values)[kPairsPerThread], Digits digits) {
    int ranks[kPairsPerThread], start[1];
    Rank(rank).RankKeys(keys, ranks, digits, start);
    __syncthreads();
    for (int i = 0; i < kPairsPerThread; ++i) {
      pairs.keys[ranks[i]] = keys[i];
      pairs.values[ranks[i]] = values[i];
    }
    return start[0];
  }
};

}  // namespace gpuops::scatter
