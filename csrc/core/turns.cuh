// Lets the warps of a block take turns, through a hardware barrier for each.
#pragma once

#include "core/launch.cuh"

namespace gpuops {

// Barrier 0 is __syncthreads's. Naming one by a register would reserve all 16, and so limit the
// blocks on a multiprocessor.
template <bool kWaits, int kBarrier = 1>
__device__ __forceinline__ void meet_for_turn(uint32_t warp) {
  if constexpr (kBarrier < kBlockThreads / kWarpSize) {
    if (warp >= kBarrier) return meet_for_turn<kWaits, kBarrier + 1>(warp);
  }
  if constexpr (kWaits) {
    asm volatile("bar.sync %0, %1;" ::"n"(kBarrier), "n"(2 * kWarpSize) : "memory");
  } else {
    asm volatile("bar.arrive %0, %1;" ::"n"(kBarrier), "n"(2 * kWarpSize) : "memory");
  }
}

// Each turn is given once and awaited once, by whole warps.
__device__ __forceinline__ void give_turn(uint32_t to_warp) { meet_for_turn<false>(to_warp); }
__device__ __forceinline__ void await_turn(uint32_t warp) { meet_for_turn<true>(warp); }

}  // namespace gpuops
