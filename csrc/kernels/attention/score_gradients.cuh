// The backward pass's first half: recomputes the softmax weights, and writes them and the gradients
// of the logits to a slab. It sums nothing over keys, so any number of blocks may share a strip.
#pragma once

#include "kernels/attention/logits.cuh"
#include "kernels/attention/slab.cuh"

namespace gpuops {

// For this lane's two rows, the sum over keys of weight times its gradient. It must cancel against
// those terms, which the rounded result alone would not do.
template <class Element, int kSize>
__device__ void weighted_mean(float (&mean)[2], Vectors<kSize> cotangent, Vectors<kSize> out,
                              Vectors<kSize> rounding) {
  mean[0] = mean[1] = 0;
  for_each_pair<kSize>([&](int i, int half) {
    const float2 slope = widen<Element>(cotangent.word(i, half));
    const float2 kept = widen<Element>(out.word(i, half));
    const float2 lost = widen<__nv_bfloat16>(rounding.word(i, half));
    mean[half] += slope.x * (kept.x + lost.x) + slope.y * (kept.y + lost.y);
  });
  for (float& x : mean) x = sum_row(x);
}

// A strip is cut into `parts` of `part_columns` each.
template <class Mma>
__global__ void __launch_bounds__(kBlockThreads, Mma::kResidentBlocks)
    write_score_gradients(const __grid_constant__ AttentionJob job,
                          const __grid_constant__ typename Mma::Sources sources, Slab slab,
                          Divisor<uint32_t> parts, int part_columns) {
  using Element = typename Mma::Element;
  constexpr int kSize = Mma::kSize, kKeys = Mma::kFewestKeys;
  const auto [from_last, part] = parts.divide(blockIdx.x);
  const int number = slab.strips.end - 1 - from_last;
  const Strip strip = job.strip(number);
  const auto at = job.elements(strip.element);
  const Bounds bounds = job.bounds(at);
  const Extent extent = slab.extent(job, bounds, strip.first_query);
  const Range columns =
      (Range{0, part_columns} + (extent.columns.begin + part * part_columns)) & extent.columns;
  if (columns.is_empty()) return;
  KeyWalk<Mma, kStripRows, kKeys> walk(job, sources, strip, at, bounds, columns);
  const int first_row = walk.first_row - strip.first_query;

  const auto load = [&](const Heads& heads, uint32_t element) {
    return Vectors<kSize>::load(heads.of(element, strip.head), walk.first_row, walk.sees_any);
  };
  const Vectors<kSize> cotangent_rows = load(job.cotangent, at[job.kCotangent]);
  float mean[2];
  weighted_mean<Element>(mean, cotangent_rows, load(job.out, at[job.kSaved]),
                         load(job.rounding, at[job.kSaved]));
  float2 softmax[2] = {};
  for (int half = 0; half < 2; ++half) {
    if (!walk.sees_any[half]) continue;
    const Rows rows = job.softmax.of(at[job.kSaved], strip.head);
    softmax[half] =
        bit_cast<float2>(Pack<8>::load(rows.block(walk.first_row + 8 * half + lane_row(), 0)));
  }
  // A row has all its weight on one key if the sum of its weights, relative to the largest, is 1.
  const bool has_one_hot_row = __any_sync(kFullWarp, (walk.sees_any[0] && softmax[0].y == 0) ||
                                                         (walk.sees_any[1] && softmax[1].y == 0));
  const float log2_scale = job.log2_scale(at);
  const auto queries = walk.load_queries(strip, at);
  if (part == 0) {
    queries.for_keys.store(slab.factor(number, Slab::kForKeys), first_row, extent.rows);
    queries.for_positions.store(slab.factor(number, Slab::kForPositions), first_row, extent.rows);
    cotangent_rows.store(slab.factor(number, Slab::kCotangent), first_row, extent.rows);
  }
  Operand<kSize> cotangent = cotangent_rows.operand();

  const auto write = [&](Slab::Matrix matrix, int first_key, const Operand<kKeys>& values) {
    if (first_row >= extent.rows) return;
    const Scores scores = slab.scores(number, matrix);
    for_each_pair<kKeys>([&](int block, int half) {
      std::byte* const first =
          scores.block(first_row / 8 + half, (first_key - extent.columns.begin) / 8);
      Pack<4>{values.at[block][half]}.write(first + block * Scores::kBlockBytes + 4 * lane_id());
    });
  };
  Sums<kKeys> slopes;
  const auto start_slopes = [&](uint32_t values) {
    Mma::template start_dot<false>(slopes, cotangent,
                                   [&](int row) { return values + row * Tile<kSize>::kRowBytes; });
  };
  const auto differentiate = [&](int first_key, Sums<kKeys>& logits, uint32_t) {
    for_each_pair<kKeys>([&](int block, int half) {
      for (float& x : logits.at[block][half])
        x = ptx::exp2((x - softmax[half].x) * log2_scale - softmax[half].y);
    });
    Mma::finish(slopes);
    // A hidden value may be large enough to overflow its product, and 0 times that is NaN.
    walk.mask(slopes, first_key, 0);
    Operand<kKeys> weights = narrow<Element>(logits);
    if (job.dropout.threshold != 0) {
      job.dropout.draw<kKeys>(job.sequences[at[job.kSequence]].seed, strip.head, walk.first_row,
                              first_key, [&](int block, int half, uint32_t kept) {
                                weights.at[block][half] &= kept;
                                for (int i = 0; i < 2; ++i) {
                                  if ((kept >> 16 * i & 1) == 0) slopes.at[block][half][i] = 0;
                                }
                              });
    }
    write(Slab::kWeights, first_key, weights);
    if (has_one_hot_row) {
      // The gradient of that key's logit is a difference of two equal sums. It would come out as
      // their rounding error, which the large queries that make rows one-hot would then multiply.
      for_each_pair<kKeys>([&](int block, int half) {
        for (float& x : logits.at[block][half]) x = x == 1 ? 0 : x;
      });
    }
    for_each_pair<kKeys>([&](int block, int half) {
      for (int i = 0; i < 2; ++i)
        logits.at[block][half][i] *= slopes.at[block][half][i] * job.dropout.rescale - mean[half];
    });
    write(Slab::kLogitGradients, first_key, narrow<Element>(logits));
  };
  walk.run(queries, start_slopes, differentiate, [&](int first_key) {
    write(Slab::kWeights, first_key, {});
    write(Slab::kLogitGradients, first_key, {});
  });
}

}  // namespace gpuops
