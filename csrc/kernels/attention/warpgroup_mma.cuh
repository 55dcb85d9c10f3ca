// WarpMma's products on Hopper, where the four warps of a warpgroup share one read of the operand
// in shared memory.
#pragma once

#include "kernels/attention/tma_stages.cuh"

namespace gpuops::attention {

template <class Element_, int kSize_>
struct WarpgroupMma {
  using Element = Element_;
  static constexpr int kSize = kSize_;
  static constexpr int kMmaRows = 4 * kWarpRows;
  static constexpr int kMostKeys = 64, kFewestKeys = 64;
  static constexpr int kResidentBlocks = 1;
  // Latency is the limit, so the forward pass takes as many warpgroups as there are registers for.
  static constexpr int kForwardRows = (kSize == 128 ? 2 : 3) * kMmaRows;
  static constexpr bool kIsAsynchronous = true;
  static constexpr int kResidentRowBytes = 2 * kSize;
  using Layout = SharedTile<kSize, kTmaRows>;
  using Maps = TensorMaps;
  template <int kQueries, int, bool kHasPositions>
  using Pipeline = TmaStages<kSize, kQueries, kSize == 128 ? 3 : 4, kHasPositions>;

  __device__ static void publish() { cuda::ptx::fence_proxy_async(cuda::ptx::space_shared); }

  // Collective: moves a warp's rows to its warpgroup's tile, to save registers. They may be used
  // after the next barrier.
  __device__ static uint64_t make_resident(const Vectors<kSize>& rows, uint32_t tile,
                                           int first_row) {
    for_each_pair<kSize / 4>([&](int i, int half) {
      rows.at[i][half].write(ptx::shared_pointer<std::byte>(
          tile + Layout::offset(first_row + 8 * half + lane_row(), 4 * i + threadIdx.x % 4)));
    });
    publish();
    return describe(tile);
  }

  // `a` is an Operand, or what make_resident gave.
  template <bool kAccumulates, class AddressOf>
  __device__ static void start_dot(Accumulators<64>& sums, const auto& a, AddressOf address_of) {
    const uint64_t rows = describe(address_of(0));
    if constexpr (kAccumulates) pin(sums);
    ptx::begin_wgmma();
#pragma unroll
    for (int k = 0; k < kSize / 16; ++k) {
      ptx::wgmma<Element, false>(sums.at, part(a, k), part(rows, k), kAccumulates || k > 0);
    }
    ptx::commit_wgmma();
  }

  // Waits for all but the latest kRunning products.
  template <int kRunning = 0, int kColumns>
  __device__ static void finish(Accumulators<kColumns>& sums) {
    ptx::finish_wgmma<kRunning>();
    pin(sums);
  }

  template <int kRows>
  __device__ static void start_combine(Accumulators<kSize>& sums, Operand<kRows>& weights,
                                       uint32_t tile) {
    const uint64_t rows = describe(tile);
    pin(sums);
    for_each_pair<kRows>([&](int block, int half) { ptx::pin(weights.at[block][half]); });
    ptx::begin_wgmma();
#pragma unroll
    for (int k = 0; k < kRows / 16; ++k) {
#pragma unroll
      for (int block = 0; block < kSize / 8; block += kPanelColumns / 8) {
        ptx::wgmma<Element, true>(sums.at + block, weights.at + 2 * k,
                                  rows + Layout::offset(16 * k, block) / kVectorBytes, true);
      }
    }
    ptx::commit_wgmma();
  }

  template <int kRows>
  __device__ static void combine(Accumulators<kSize>& sums, Operand<kRows>& weights,
                                 uint32_t tile) {
    start_combine(sums, weights, tile);
    finish(sums);
  }

 private:
  // The k-th 16 columns of an operand.
  __device__ static auto part(const Operand<kSize>& rows, int k) { return rows.at + 2 * k; }
  __device__ static uint64_t part(uint64_t rows, int k) {
    return rows + Layout::advance(0, k) / kVectorBytes;
  }

  // A descriptor counts in vectors: the address, and from bit 32 the step between groups of 8 rows.
  __device__ static uint64_t describe(uint32_t tile) {
    constexpr uint64_t kSwizzles128Bytes = uint64_t{1} << 62;
    constexpr uint64_t kGroupStep = kSwizzleBytes / kVectorBytes;
    return kSwizzles128Bytes | kGroupStep << 32 | tile % (1 << 18) / kVectorBytes;
  }

  template <int kColumns>
  __device__ static void pin(Accumulators<kColumns>& sums) {
    for_each_pair<kColumns>([&](int block, int half) {
      for (float& x : sums.at[block][half]) ptx::pin(x);
    });
  }
};

}  // namespace gpuops::attention
