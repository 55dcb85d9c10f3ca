// Matrix products for every GPU from sm_80 on: each warp reads its own operands, with ldmatrix.
#pragma once

#include "kernels/attention/cp_async_stages.cuh"

namespace gpuops::attention {

template <class Element_, int kSize_>
struct WarpMma {
  using Element = Element_;
  static constexpr int kSize = kSize_;
  // The rows of one matrix product, whose threads must all take the same branches.
  static constexpr int kMmaRows = kWarpRows;
  // The keys in one step of a walk. The fewest need fewer registers, and fit the shared memory of
  // every GPU.
  static constexpr int kMostKeys = 64, kFewestKeys = 32;
  static constexpr int kResidentBlocks = kSize == 128 ? 1 : 2;
  static constexpr int kForwardRows = 8 * kMmaRows;
  static constexpr bool kIsAsynchronous = false;
  static constexpr int kResidentRowBytes = 0;
  using Layout = SharedTile<kSize>;
  using Maps = NoTensorMaps;
  template <int, int kKeys, bool kHasPositions>
  using Pipeline = CpAsyncStages<kSize, kKeys, kHasPositions, kResidentBlocks == 1>;

  // Lets products see what this thread copied to shared memory, after the next barrier.
  __device__ static void publish() {}

  // Keeps rows that a whole walk uses. There is no shared memory to spare, so they stay in
  // registers.
  __device__ static Operand<kSize> make_resident(const Vectors<kSize>& rows, uint32_t, int) {
    return rows.operand();
  }

  // sums (+)= a rows^T, where address_of(r) gives the 16 rows from r on. `finish` waits for it.
  template <bool kAccumulates, int kRows, class AddressOf>
  __device__ static void start_dot(Accumulators<kRows>& sums, const Operand<kSize>& a,
                                   AddressOf address_of) {
    if constexpr (!kAccumulates) sums = {};
    const int lane = lane_id();
    const uint32_t offset = Layout::offset(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
    for (int k = 0; k < kSize / 16; ++k) {
#pragma unroll
      for (int n = 0; n < kRows / 16; ++n) {
        uint32_t b[4];
        ptx::load_matrices<false>(b, address_of(16 * n) + Layout::advance(offset, k));
        ptx::mma<Element>(sums.at[2 * n], a.at + 2 * k, b[0], b[1]);
        ptx::mma<Element>(sums.at[2 * n + 1], a.at + 2 * k, b[2], b[3]);
      }
    }
  }

  template <int kRunning = 0, int kColumns>
  __device__ static void finish(Accumulators<kColumns>&) {}

  // sums += weights rows.
  template <int kRows>
  __device__ static void combine(Accumulators<kSize>& sums, Operand<kRows>& weights,
                                 uint32_t tile) {
    const uint32_t first = tile + Layout::offset(lane_id() % 16, lane_id() / 16);
#pragma unroll
    for (int k = 0; k < kRows / 16; ++k) {
#pragma unroll
      for (int n = 0; n < kSize / 16; ++n) {
        uint32_t b[4];
        ptx::load_matrices<true>(b, Layout::advance(first, n) + 16 * k * Layout::kRowBytes);
        ptx::mma<Element>(sums.at[2 * n], weights.at + 2 * k, b[0], b[1]);
        ptx::mma<Element>(sums.at[2 * n + 1], weights.at + 2 * k, b[2], b[3]);
      }
    }
  }
};

}  // namespace gpuops::attention
