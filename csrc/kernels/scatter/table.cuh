// Reduces terms into a table in shared memory, which has a bin for each element of the output.
// Where the order matters it is fixed: a warp first combines its terms that share a bin, and then
// the warps take turns to combine theirs with the table.
#pragma once

#include "kernels/scatter/partials.cuh"

namespace gpuops::scatter {

inline constexpr uint32_t kNoBin = ~0u;

// Steps that a warp prepares at once, so that their loads and shuffles overlap.
inline constexpr int kTableSteps = 8;

// Each term has a bin, and a value for each of the bin's kChannels columns.
template <class Reduce, int kChannels>
struct Terms {
  using S = typename Reduce::Total;

  uint32_t bins[kTableSteps];
  S values[kTableSteps][kChannels];

  // Leaves each bin's total with the last lane that has the bin, and takes the bin from the others.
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
    // Lanes with the same bin form a linked list through `earlier`. Pointer jumping reduces it in
    // at most five rounds.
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
          if (from >= 0) values[s][c] = Reduce::combine(value, values[s][c]);
        }
        if (from >= 0) earlier[s] = next;
      }
    }
  }

  __device__ void combine_with(S* table) const {
    struct alignas(min<int>(kChannels * sizeof(S), kVectorBytes)) Bin {
      S totals[kChannels];
    };
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      if (bins[s] != kNoBin) {
        Bin bin = reinterpret_cast<Bin*>(table)[bins[s]];
        for (int c = 0; c < kChannels; ++c)
          bin.totals[c] = Reduce::combine(bin.totals[c], values[s][c]);
        reinterpret_cast<Bin*>(table)[bins[s]] = bin;
      }
      __syncwarp();
    }
  }

  __device__ void combine_atomically(S* table) const {
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      for (int c = 0; c < kChannels && bins[s] != kNoBin; ++c)
        Reduce::combine_atomically(table + bins[s] * kChannels + c, values[s][c]);
    }
  }
};

// Reduces terms [begin, end) into the block's dynamic shared memory. `load(positions, terms)` reads
// those at the given positions, which are all below `end`.
template <class Reduce, int kChannels, class Offset, class Load>
__device__ const auto* reduce_into_table(Offset begin, Offset end, uint32_t bin_count, Load load) {
  using S = typename Reduce::Total;
  S* const table = reinterpret_cast<S*>(dynamic_shared_memory());
  const auto empty = Pack<kVectorBytes>::splat(to_pack(Reduce::identity()));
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
    for (int s = 0; s < kTableSteps; ++s) positions[s] = min<Offset>(position(s), end - 1);
    Terms<Reduce, kChannels> terms;
    load(positions, terms);
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      if (position(s) >= end) terms.bins[s] = kNoBin;
    }
    if constexpr (requires { Reduce::combine_atomically(table, S{}); }) {
      terms.combine_atomically(table);
    } else {
      terms.combine(32 - __clz(bin_count - 1));
      for (uint32_t turn = 0; turn < warps; ++turn) {
        if (turn == warp) terms.combine_with(table);
        __syncthreads();
      }
    }
  }
  __syncthreads();
  return table;
}

// Collective: writes total_of(i) for each i below `count`, to `partial` unless that is null.
// `place_of(i)` is its offset in either, or kOutside.
template <class Reduce, class TotalOf, class PlaceOf>
__device__ void write_table(uint32_t count, const Output<Reduce>& out,
                            typename Reduce::Total* partial, TotalOf total_of, PlaceOf place_of) {
  using Offset = decltype(place_of(0));
  for (uint32_t first = threadIdx.x; first < count; first += kTableSteps * blockDim.x) {
    Offset places[kTableSteps];
    typename Reduce::Total totals[kTableSteps];
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      const uint32_t i = first + s * blockDim.x;
      places[s] = i < count ? place_of(i) : kOutside<Offset>;
      totals[s] = total_of(min(i, count - 1));
      if (partial && places[s] != kOutside<Offset>) partial[places[s]] = totals[s];
    }
    if (!partial) out.write(places, totals);
  }
}

// Large tables leave room for few blocks, which then need more warps to hide their loads.
inline int table_threads(int64_t table_bytes) {
  return table_bytes <= 32 * 1024 ? 128 : kBlockThreads;
}

}  // namespace gpuops::scatter
