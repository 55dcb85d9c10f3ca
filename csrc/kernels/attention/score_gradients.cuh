// The first half of the backward pass. It recomputes the softmax weights P, and writes them and the
// logits' gradients dS to a slab:
//
//   dP = cotangent . values^T
//   dS = P * (dP - delta), where delta is the row's sum of P * dP
//
// It sums nothing over keys, so several blocks may share the keys of one query tile.
#pragma once

#include "kernels/attention/key_walk.cuh"
#include "kernels/attention/slab.cuh"

namespace gpuops::attention {

// delta for this lane's two rows, as cotangent . out. It must cancel against dP, and the rounded
// result is too coarse for that, so what it lost to rounding is added back.
template <class Element, int kSize>
__device__ void compute_delta(float (&delta)[2], Vectors<kSize> cotangent, Vectors<kSize> out,
                              Vectors<kSize> rounding) {
  delta[0] = delta[1] = 0;
  for_each_pair<kSize>([&](int i, int half) {
    const float2 d_out = widen<Element>(cotangent.word(i, half));
    const float2 kept = widen<Element>(out.word(i, half));
    const float2 lost = widen<__nv_bfloat16>(rounding.word(i, half));
    delta[half] += d_out.x * (kept.x + lost.x) + d_out.y * (kept.y + lost.y);
  });
  for (float& x : delta) x = sum_row(x);
}

template <class Mma, class Position>
using BackwardWalk = KeyWalk<Mma, Position, kBlockRows, Mma::kFewestKeys>;

// Each query tile's keys are cut into `parts` of `part_columns`, and a block takes one part.
template <class Mma, class Position>
__global__ void __launch_bounds__(kBlockThreads, Mma::kResidentBlocks)
    write_score_gradients(const __grid_constant__ Job job,
                          const __grid_constant__ typename Mma::Maps maps, Slab slab,
                          Divisor<uint32_t> parts, int part_columns) {
  using Element = typename Mma::Element;
  constexpr int kSize = Mma::kSize, kKeys = Mma::kFewestKeys;
  const auto [from_last, part] = parts.divide(blockIdx.x);
  const int number = slab.tiles.end - 1 - from_last;
  const QueryTile tile = job.query_tile(number);
  const auto at = job.elements(tile.element);
  const Bounds bounds = job.bounds(at);
  const Extent extent = slab.extent(job, bounds, tile.first_query);
  const Range columns =
      (Range{0, part_columns} + (extent.columns.begin + part * part_columns)) & extent.columns;
  if (columns.is_empty()) return;
  BackwardWalk<Mma, Position> walk(job, maps, tile, at, bounds, columns);
  const int first_row = walk.first_row - tile.first_query;

  const auto load = [&](Tensor tensor) {
    return Vectors<kSize>::load(job.rows(tensor, at, tile.head), walk.first_row, walk.sees_any);
  };
  const Vectors<kSize> cotangent_rows = load(kCotangent);
  float delta[2];
  compute_delta<Element>(delta, cotangent_rows, load(kOut), load(kRounding));
  struct Normalizer {
    float row_max, log2_sum;
  } softmax[2] = {};
  // A row has all its weight on one key if the sum of its weights, relative to the largest, is 1.
  bool is_one_hot = false;
  for (int half = 0; half < 2; ++half) {
    if (!walk.sees_any[half]) continue;
    const int row = walk.first_row + 8 * half + lane_row();
    softmax[half] =
        bit_cast<Normalizer>(Pack<8>::load(job.rows(kSoftmax, at, tile.head).block(row, 0)));
    is_one_hot |= softmax[half].log2_sum == 0;
  }
  const bool has_one_hot_row = __any_sync(kFullWarp, is_one_hot);
  const float log2_scale = job.log2_scale(at);
  const auto queries = walk.load_queries(tile, at);
  if (part == 0) {
    queries.for_keys.store(slab.rows(number, kQueriesForKeys), first_row, extent.rows);
    queries.for_positions.save(slab, number, first_row, extent.rows);
    cotangent_rows.store(slab.rows(number, kCotangentRows), first_row, extent.rows);
  }
  Operand<kSize> cotangent = cotangent_rows.operand();

  const auto write = [&](ScoreMatrix matrix, int first_key, const Operand<kKeys>& values) {
    if (first_row >= extent.rows) return;
    const Scores scores = slab.scores(number, matrix);
    for_each_pair<kKeys>([&](int block, int half) {
      std::byte* const first =
          scores.block(first_row / 8 + half, (first_key - extent.columns.begin) / 8);
      Pack<4>{values.at[block][half]}.write(first + block * Scores::kBlockBytes + 4 * lane_id());
    });
  };
  Accumulators<kKeys> dp;
  const auto start_dp = [&](uint32_t values) {
    Mma::template start_dot<false>(
        dp, cotangent, [&](int row) { return values + row * SharedTile<kSize>::kRowBytes; });
  };
  // `scores` holds the logits, then P, then dS.
  const auto differentiate = [&](int first_key, Accumulators<kKeys>& scores, uint32_t) {
    for_each_pair<kKeys>([&](int block, int half) {
      for (float& x : scores.at[block][half])
        x = ptx::exp2((x - softmax[half].row_max) * log2_scale - softmax[half].log2_sum);
    });
    Mma::finish(dp);
    // A hidden value may be large enough to overflow its dP, and 0 times that is NaN.
    walk.mask(dp, first_key, 0);
    Operand<kKeys> weights = narrow<Element>(scores);
    if (job.dropout.threshold != 0) {
      job.dropout.draw<kKeys>(job.sequence(at).seed, tile.head, walk.first_row, first_key,
                              [&](int block, int half, uint32_t kept) {
                                weights.at[block][half] &= kept;
                                for (int i = 0; i < 2; ++i) {
                                  if ((kept >> 16 * i & 1) == 0) dp.at[block][half][i] = 0;
                                }
                              });
    }
    write(kWeights, first_key, weights);
    if (has_one_hot_row) {
      // For the key with all the weight, dP and delta are the same sum. Their difference would be
      // rounding error, which the large queries that make rows one-hot would then multiply.
      for_each_pair<kKeys>([&](int block, int half) {
        for (float& x : scores.at[block][half]) x = x == 1 ? 0 : x;
      });
    }
    for_each_pair<kKeys>([&](int block, int half) {
      for (int i = 0; i < 2; ++i)
        scores.at[block][half][i] *= dp.at[block][half][i] * job.dropout.rescale - delta[half];
    });
    write(kLogitGradients, first_key, narrow<Element>(scores));
  };
  walk.for_each_step(queries, start_dp, differentiate, [&](int first_key) {
    write(kWeights, first_key, {});
    write(kLogitGradients, first_key, {});
  });
}

}  // namespace gpuops::attention
