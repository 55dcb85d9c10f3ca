// WarpMma's products on Hopper, where four warps share one read of the operand in shared memory.
#pragma once

#include "kernels/attention/tile.cuh"

namespace gpuops {

template <class Element_, int kSize_>
struct WarpgroupMma {
  using Element = Element_;
  static constexpr int kSize = kSize_;
  static constexpr int kTeamRows = 4 * kWarpRows;
  static constexpr int kMostKeys = 64, kFewestKeys = 64;
  static constexpr int kStepsAhead = 2, kResidentBlocks = 1;
  // Latency is the limit, so the forward pass takes as many teams as have registers.
  static constexpr int kForwardRows = (kSize == 128 ? 2 : 3) * kTeamRows;
  static constexpr bool kIsAsynchronous = true;

  __device__ static void publish() { ptx::publish_to_wgmma(); }

  template <bool kAccumulates, class AddressOf>
  __device__ static void start_dot(Sums<64>& sums, Operand<kSize>& a, AddressOf address_of) {
    const uint64_t rows = describe(address_of(0));
    if constexpr (kAccumulates) pin(sums);
    ptx::begin_wgmma();
#pragma unroll
    for (int k = 0; k < kSize / 16; ++k) {
      ptx::wgmma<Element, false>(sums.at, a.at + 2 * k,
                                 rows + Tile<kSize>::advance(0, k) / kVectorBytes,
                                 kAccumulates || k > 0);
    }
    ptx::commit_wgmma();
  }

  template <int kColumns>
  __device__ static void finish(Sums<kColumns>& sums) {
    ptx::finish_wgmma();
    pin(sums);
  }

  template <int kRows>
  __device__ static void combine(Sums<kSize>& sums, Operand<kRows>& weights, uint32_t tile) {
    const uint64_t rows = describe(tile);
    pin(sums);
    for_each_pair<kRows>([&](int block, int half) { ptx::pin(weights.at[block][half]); });
    ptx::begin_wgmma();
#pragma unroll
    for (int k = 0; k < kRows / 16; ++k) {
#pragma unroll
      for (int block = 0; block < kSize / 8; block += kPanelColumns / 8) {
        ptx::wgmma<Element, true>(sums.at + block, weights.at + 2 * k,
                                  rows + Tile<kSize>::offset(16 * k, block) / kVectorBytes, true);
      }
    }
    ptx::commit_wgmma();
    finish(sums);
  }

 private:
  // A descriptor counts in vectors: the address, and from bit 32 the step between groups of 8 rows.
  __device__ static uint64_t describe(uint32_t tile) {
    constexpr uint64_t kSwizzles128Bytes = uint64_t{1} << 62;
    constexpr uint64_t kGroupStep = 8 * Tile<kSize>::kRowBytes / kVectorBytes;
    return kSwizzles128Bytes | kGroupStep << 32 | tile % (1 << 18) / kVectorBytes;
  }

  template <int kColumns>
  __device__ static void pin(Sums<kColumns>& sums) {
    for_each_pair<kColumns>([&](int block, int half) {
      for (float& x : sums.at[block][half]) ptx::pin(x);
    });
  }
};

}  // namespace gpuops
