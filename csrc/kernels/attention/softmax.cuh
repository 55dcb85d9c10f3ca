// The softmax of a lane's two rows, over logits that arrive a step at a time.
#pragma once

#include <cfloat>

#include "kernels/attention/shared_tile.cuh"

namespace gpuops::attention {

template <class Element>
struct RunningSoftmax {
  // Weights are relative to row_max. Raising that means rescaling all sums, so it is raised only
  // when a weight would pass 2^kMostExcess. A key that dominates its row still gets a weight of
  // exactly 1.
  static constexpr float kMostExcess = 6;

  float row_max[2] = {-FLT_MAX, -FLT_MAX};
  // The sums of the weights after they are rounded, so that a mean which all values share comes
  // out exact.
  float totals[2][2] = {};

  // Collective. `weighted` is the sum of values so far, and is rescaled along with its weights.
  template <int kKeys, int kSize>
  __device__ Operand<kKeys> weigh(Accumulators<kKeys>& logits, float log2_scale,
                                  Accumulators<kSize>& weighted) {
    float raised[2] = {row_max[0], row_max[1]};
    for_each_pair<kKeys>([&](int block, int half) {
      const float* pair = logits.at[block][half];
      raised[half] = fmaxf(raised[half], fmaxf(pair[0], pair[1]));
    });
    const float rise = fmaxf(raised[0] - row_max[0], raised[1] - row_max[1]);
    if (__any_sync(kFullWarp, rise * log2_scale > kMostExcess)) {
      float decay[2];
      for (int half = 0; half < 2; ++half) {
        raised[half] = reduce_row(raised[half], [](float a, float b) { return fmaxf(a, b); });
        decay[half] = ptx::exp2((row_max[half] - raised[half]) * log2_scale);
        row_max[half] = raised[half];
        totals[half][0] *= decay[half];
      }
      for_each_pair<kSize>([&](int block, int half) {
        for (float& x : weighted.at[block][half]) x *= decay[half];
      });
    }
    // Subtracting before scaling is exact for the largest logit, however large that is.
    for_each_pair<kKeys>([&](int block, int half) {
      for (float& x : logits.at[block][half]) x = ptx::exp2((x - row_max[half]) * log2_scale);
    });
    const Operand<kKeys> weights = narrow<Element>(logits);
    add_row_sums<Element>(totals, weights);
    return weights;
  }
};

}  // namespace gpuops::attention
