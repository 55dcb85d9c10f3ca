// The softmax of a lane's two rows, over logits that arrive a step at a time.
#pragma once

#include <cfloat>

#include "kernels/attention/tile.cuh"

namespace gpuops {

template <class Element>
struct RunningSoftmax {
  // Weights are relative to a peak. It is raised only when one would pass 2^kSlack, since that
  // means rescaling all sums. A row that one key rules thus still gives it a weight of exactly 1.
  static constexpr float kSlack = 6;

  float peak[2] = {-FLT_MAX, -FLT_MAX};
  // Of the weights as rounded, so that a mean which the values share comes out exact.
  float totals[2][2] = {};

  // Collective. `weighted` is a sum by the earlier weights, and decays with them.
  template <int kKeys, int kSize>
  __device__ Operand<kKeys> weigh(Sums<kKeys>& logits, float log2_scale, Sums<kSize>& weighted) {
    float raised[2] = {peak[0], peak[1]};
    for_each_pair<kKeys>([&](int block, int half) {
      const float* pair = logits.at[block][half];
      raised[half] = fmaxf(raised[half], fmaxf(pair[0], pair[1]));
    });
    const float rise = fmaxf(raised[0] - peak[0], raised[1] - peak[1]);
    if (__any_sync(kFullWarp, rise * log2_scale > kSlack)) {
      float decay[2];
      for (int half = 0; half < 2; ++half) {
        raised[half] = reduce_row(raised[half], [](float a, float b) { return fmaxf(a, b); });
        decay[half] = ptx::exp2((peak[half] - raised[half]) * log2_scale);
        peak[half] = raised[half];
        totals[half][0] *= decay[half];
      }
      for_each_pair<kSize>([&](int block, int half) {
        for (float& x : weighted.at[block][half]) x *= decay[half];
      });
    }
    // Subtracting before scaling is exact for the peak, however large that is.
    for_each_pair<kKeys>([&](int block, int half) {
      for (float& x : logits.at[block][half]) x = ptx::exp2((x - peak[half]) * log2_scale);
    });
    const Operand<kKeys> weights = narrow<Element>(logits);
    add_row_sums<Element>(totals, weights);
    return weights;
  }
};

}  // namespace gpuops
