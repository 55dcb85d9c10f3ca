// diag_gather on a warp's accumulators: logits[i][j] = band[i][j - i - kLag], for a warp that is
// kLag rows into its matrix product. Columns below 0 are the last of the previous step's band.
//
// Whole blocks move by naming other registers. What remains is a shift of 1 to 8, within a quad.
#pragma once

#include "kernels/attention/fragments.cuh"

namespace gpuops::attention {

template <int kLag, int kKeys>
struct Skew {
  // Before the band is overwritten: saves in `logits` the blocks that `apply` needs of it.
  __device__ static void recall(Accumulators<kKeys>& logits, const Accumulators<kKeys>& band) {
    for_each_pair<kKeys>([&](int block, int half) {
      if (source(block, half) >= 0) return;
      for (int i = 0; i < 2; ++i)
        logits.at[block][half][i] = band.at[kKeys / 8 + source(block, half)][half][i];
    });
  }

  __device__ static void apply(Accumulators<kKeys>& logits, const Accumulators<kKeys>& band) {
    const int shift = 8 - lane_row();
    for_each_pair<kKeys>([&](int block, int half) {
      const auto pair_for = [&](int block) {
        return source(block, half) < 0 ? logits.at[block][half]
                                       : band.at[source(block, half)][half];
      };
      float offered[2];
      for (int i = 0; i < 2; ++i)
        offered[i] = lane_column() + i < shift ? pair_for(block + 1)[i] : pair_for(block)[i];
      for (int i = 0; i < 2; ++i) {
        logits.at[block][half][i] = __shfl_sync(kFullWarp, shift % 2 ? offered[1 - i] : offered[i],
                                                (lane_column() + i + shift) / 2, 4);
      }
    });
  }

 private:
  // The first of the two blocks of the band that a block of logits comes from.
  __device__ static constexpr int source(int block, int half) {
    return block - half - kLag / 8 - 1;
  }
};

// Calls f(Skew) for this lag. Registers cannot be indexed at run time, so each has its own code.
template <int kMmaRows, int kKeys, int kLag = 0, class F>
__device__ __forceinline__ void dispatch_lag(int lag, F f) {
  if constexpr (kLag + kWarpRows < kMmaRows) {
    if (lag != kLag) return dispatch_lag<kMmaRows, kKeys, kLag + kWarpRows>(lag, f);
  }
  f(Skew<kLag, kKeys>{});
}

}  // namespace gpuops::attention
