// Sums into a table in shared memory, in a fixed order where that matters: a warp first adds
// up the terms that share a bin, and then the warps take turns to add theirs to the table.
#pragma once

#include "kernels/scatter/partials.cuh"

namespace gpuops {

// The most that every GPU from sm_80 on gives a block.
inline constexpr int kMaxTableBytes = 96 * 1024;
inline constexpr uint32_t kNoBin = ~0u;

// Terms are cut into chunks until there are this many blocks, which fill a large GPU.
inline constexpr int64_t kMostTableBlocks = 1024;

// Steps that a warp prepares at once, so that their loads and shuffles overlap.
inline constexpr int kTableSteps = 8;

// Columns that share their indices, and so the work of finding equal ones.
inline constexpr int kSharedChannels = 4;

// Each term has a bin, and a value for each of the bin's kChannels sums.
template <class S, int kChannels>
struct Terms {
  uint32_t bins[kTableSteps];
  S values[kTableSteps][kChannels];

  // Leaves each bin's sum with the last lane that has the bin, and takes the bin from the others.
  __device__ void combine(int bin_bits) {
    const uint32_t lane = threadIdx.x % kWarpSize;
    uint32_t peers[kTableSteps];
    // A vote for each bit is faster than __match_any_sync, and takes the same time for any bins.
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) peers[s] = __ballot_sync(kFullWarp, bins[s] != kNoBin);
    for (uint32_t bit = 1; bit < 1u << bin_bits; bit *= 2) {
#pragma unroll
      for (int s = 0; s < kTableSteps; ++s) {
        const bool is_set = bins[s] & bit;
        const uint32_t set = __ballot_sync(kFullWarp, is_set);
        peers[s] &= is_set ? set : ~set;
      }
    }
    // Peers form a list through `earlier`, which pointer jumping sums in at most five rounds.
    int earlier[kTableSteps];
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      earlier[s] = bins[s] == kNoBin ? -1 : 31 - __clz(peers[s] & ((1u << lane) - 1));
      if (peers[s] >> lane > 1) bins[s] = kNoBin;
    }
    while (true) {
      int all_bits = -1;
#pragma unroll
      for (int s = 0; s < kTableSteps; ++s) all_bits &= earlier[s];
      if (__all_sync(kFullWarp, all_bits < 0)) return;
#pragma unroll
      for (int s = 0; s < kTableSteps; ++s) {
        const int from = earlier[s], next = __shfl_sync(kFullWarp, from, from);
        for (int c = 0; c < kChannels; ++c) {
          const S value = __shfl_sync(kFullWarp, values[s][c], from);
          if (from >= 0) values[s][c] += value;
        }
        if (from >= 0) earlier[s] = next;
      }
    }
  }

  __device__ void add_to(S* table) const {
    struct alignas(lesser<int>(kChannels * sizeof(S), kVectorBytes)) Bin {
      S sums[kChannels];
    };
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      if (bins[s] != kNoBin) {
        Bin bin = reinterpret_cast<Bin*>(table)[bins[s]];
        for (int c = 0; c < kChannels; ++c) bin.sums[c] += values[s][c];
        reinterpret_cast<Bin*>(table)[bins[s]] = bin;
      }
      __syncwarp();
    }
  }

  // Integers give the same sum in any order.
  __device__ void add_in_any_order(S* table) const {
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      for (int c = 0; c < kChannels && bins[s] != kNoBin; ++c)
        atomicAdd(table + bins[s] * kChannels + c, values[s][c]);
    }
  }
};

// Sums terms [begin, end) into the block's dynamic shared memory. `load(positions, terms)` reads
// those at the given positions, which are all below `end`.
template <class S, int kChannels, class Offset, class Load>
__device__ const S* sum_into_table(Offset begin, Offset end, uint32_t bin_count, Load load) {
  S* const table = reinterpret_cast<S*>(dynamic_shared_memory());
  const auto empty = Pack<kVectorBytes>::splat(to_pack(empty_sum<S>()));
  for (uint32_t i = threadIdx.x * kVectorBytes; i < kChannels * bin_count * sizeof(S);
       i += blockDim.x * kVectorBytes)
    empty.write(dynamic_shared_memory() + i);
  __syncthreads();
  const uint32_t warp = threadIdx.x / kWarpSize, warps = blockDim.x / kWarpSize;
  for (Offset round = begin; round < end; round += kTableSteps * blockDim.x) {
    const auto position = [&](int s) {
      return round + (warp * kTableSteps + s) * kWarpSize + threadIdx.x % kWarpSize;
    };
    Offset positions[kTableSteps];
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) positions[s] = lesser<Offset>(position(s), end - 1);
    Terms<S, kChannels> terms;
    load(positions, terms);
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      if (position(s) >= end) terms.bins[s] = kNoBin;
    }
    if constexpr (std::is_same_v<S, uint32_t>) {
      terms.add_in_any_order(table);
    } else {
      terms.combine(32 - __clz(bin_count - 1));
      for (uint32_t turn = 0; turn < warps; ++turn) {
        if (turn == warp) terms.add_to(table);
        __syncthreads();
      }
    }
  }
  __syncthreads();
  return table;
}

// Collective: writes sum_of(i) for each i below `count`, to `partial` unless that is null.
// `place_of(i)` is its offset in either, or kOutside.
template <class T, class SumOf, class PlaceOf>
__device__ void write_table(uint32_t count, const Output<T>& out, Sum<T>* partial, SumOf sum_of,
                            PlaceOf place_of) {
  using Offset = decltype(place_of(0));
  for (uint32_t first = threadIdx.x; first < count; first += kTableSteps * blockDim.x) {
    Offset places[kTableSteps];
    Sum<T> sums[kTableSteps];
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      const uint32_t i = first + s * blockDim.x;
      places[s] = i < count ? place_of(i) : kOutside<Offset>;
      sums[s] = sum_of(lesser(i, count - 1));
      if (partial && places[s] != kOutside<Offset>) partial[places[s]] = sums[s];
    }
    if (!partial) out.write(places, sums);
  }
}

// Large tables leave room for few blocks, which then need more warps to hide their loads.
inline int table_threads(int64_t table_bytes) {
  return table_bytes <= 32 * 1024 ? 128 : kBlockThreads;
}

}  // namespace gpuops
