// Blocks sort a tile each, and every entry then finds its place by searching the other tiles.
#include "kernels/scatter/tile_sort.h"

#include <cub/block/block_radix_sort.cuh>

#include "core/launch.cuh"

namespace gpuops {
namespace {

using Listed = Pairs<uint32_t, uint32_t>;

constexpr int kThreads = 512, kPerThread = 8, kTile = kThreads * kPerThread;
constexpr int kRadixBits = 5;
constexpr int kSearchesAtOnce = 8;

// The last tile is filled up with keys that sort after all others.
__global__ void __launch_bounds__(kThreads)
    sort_tiles(Entries<uint32_t> entries, int key_bits, Listed tiles) {
  using Sort = cub::BlockRadixSort<uint32_t, kThreads, kPerThread, uint32_t, kRadixBits>;
  __shared__ Sort::TempStorage storage;
  const uint32_t first = blockIdx.x * kTile, own = first + threadIdx.x * kPerThread;
  uint32_t numbers[kPerThread], keys[kPerThread];
  for (int i = 0; i < kPerThread; ++i) numbers[i] = lesser(own + i, entries.count - 1);
  Offsets<uint32_t, kOperands> at[kPerThread];
  entries.offsets(numbers, at);
  entries.read_keys(at, keys);
  for (int i = 0; i < kPerThread; ++i) {
    if (own + i >= entries.count) keys[i] = kOutside<uint32_t>;
  }
  Sort(storage).SortBlockedToStriped(keys, numbers, 0, key_bits);
  for (int i = 0; i < kPerThread; ++i) {
    tiles.keys[first + i * kThreads + threadIdx.x] = keys[i];
    tiles.values[first + i * kThreads + threadIdx.x] = numbers[i];
  }
}

__global__ void __launch_bounds__(kBlockThreads)
    merge_tiles(Listed tiles, uint32_t count, Listed merged) {
  const uint32_t entry = blockIdx.x * kBlockThreads + threadIdx.x;
  if (entry >= count) return;
  const uint32_t key = tiles.keys[entry], number = tiles.values[entry];
  const uint32_t own = entry / kTile, tile_count = ceil_div(count, kTile);
  uint32_t place = entry % kTile;
  for (uint32_t first = 0; first < tile_count; first += kSearchesAtOnce) {
    uint32_t before[kSearchesAtOnce] = {};
    // The step of 1 is taken twice, as all of a tile may come before.
    for (uint32_t span = kTile; span > 0; span /= 2) {
      const uint32_t step = ceil_div(span, 2);
#pragma unroll
      for (int i = 0; i < kSearchesAtOnce; ++i) {
        const uint32_t tile = lesser(first + i, tile_count - 1);
        const uint32_t other = tiles.keys[tile * kTile + before[i] + step - 1];
        if (other < key || (other == key && tile < own)) before[i] += step;
      }
    }
    for (int i = 0; i < kSearchesAtOnce; ++i)
      place += first + i < tile_count && first + i != own ? before[i] : 0;
  }
  merged.keys[place] = key;
  merged.values[place] = number;
}

}  // namespace

cudaError_t sort_in_tiles(Entries<uint32_t>& entries, int key_bits, Scratch& scratch,
                          cudaStream_t stream) {
  const int64_t count = entries.count, tile_count = ceil_div(count, kTile);
  const Listed tiles = Listed::take(scratch, tile_count * kTile);
  const Listed merged = tile_count > 1 ? Listed::take(scratch, count) : tiles;
  if (!scratch.fits()) return kScratchTooSmall;
  GPUOPS_TRY(launch(sort_tiles, {tile_count, kThreads}, stream, entries, key_bits, tiles));
  entries.sorted = merged;
  if (tile_count == 1) return cudaSuccess;
  return launch(merge_tiles, {ceil_div(count, kBlockThreads)}, stream, tiles, count, merged);
}

}  // namespace gpuops
