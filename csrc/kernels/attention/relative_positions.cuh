// The position term of Transformer-XL: (query[i] + position_bias) . positions[offset + j - i].
//
// A position term is a policy of the kernels, as the matrix product is. It says whether its rows
// are loaded along with the keys, computes its part of the logits, and adds its gradients.
#pragma once

#include "kernels/attention/job.cuh"
#include "kernels/attention/score_products.cuh"
#include "kernels/attention/skew.cuh"

namespace gpuops::attention {

template <class Mma>
struct RelativePositions {
  static constexpr int kSize = Mma::kSize, kMmaRows = Mma::kMmaRows;
  static constexpr bool kLoadsRows = true;

  // Query i of the tile pairs key j with row j - i + first_row of the positions.
  __device__ static int first_row(const Job& job, const Job::Elements& at, const QueryTile& tile) {
    return job.offset(at) - tile.first_query;
  }

  // What a warp needs of its queries.
  struct Queries {
    Vectors<kSize> biased;

    __device__ Queries(const Job& job, const Job::Elements& at, uint32_t head,
                       const Vectors<kSize>& query)
        : biased(
              query.template plus_row<typename Mma::Element>(job.rows(kPositionBias, at, head))) {}

    // For the second half of the backward pass.
    __device__ void save(const Slab& slab, int tile, int first_row, int end_row) const {
      biased.store(slab.rows(tile, kQueriesForPositions), first_row, end_row);
    }
  };

  // Computes the term for one step of kKeys keys after another.
  //
  // The warps of one matrix product multiply their queries by the rows that a step brings into
  // reach, which gives a band. Shifting each row of that band by its own amount gives the term. The
  // end of one step's band is the start of the next's, so no product is computed twice.
  template <int kKeys>
  class Term {
   public:
    // `row` is this warp's first among the block's.
    __device__ Term(const Queries& queries, int row)
        : queries_(queries.biased.operand()), row_(row) {}

    // Collective: sets `logits` to the term. If products are asynchronous, `overlap` may start one,
    // which then runs during the shift.
    template <class Stages, class Overlap>
    __device__ void compute(Accumulators<kKeys>& logits, const Stages& stages, bool is_first_step,
                            Overlap overlap) {
      const int mma_row = row_ & -kMmaRows, lag = row_ & (kMmaRows - 1);
      const auto positions_from = [&](int start) {
        return
            [&stages, start, mma_row](int row) { return stages.positions(start + row - mma_row); };
      };
      if (is_first_step) {
        // No step came before to leave the end of its band.
        Accumulators<kMmaRows> before;
        Mma::template start_dot<false>(before, queries_, positions_from(-kMmaRows));
        Mma::finish(before);
        for_each_pair<kMmaRows>([&](int block, int half) {
          for (int i = 0; i < 2; ++i)
            band_.at[(kKeys - kMmaRows) / 8 + block][half][i] = before.at[block][half][i];
        });
      }
      dispatch_lag<kMmaRows, kKeys>(lag, [&](auto skew) { skew.recall(logits, band_); });
      Mma::template start_dot<false>(band_, queries_, positions_from(0));
      overlap();
      Mma::template finish<1>(band_);
      dispatch_lag<kMmaRows, kKeys>(lag, [&](auto skew) { skew.apply(logits, band_); });
    }

   private:
    const Operand<kSize> queries_;
    const int row_;
    Accumulators<kKeys> band_;
  };

  // Collective: adds the term's part of dQ, which is dS times the positions, to a GradientBlock.
  template <class Block>
  __device__ static void add_query_gradient(Block& block, const Job& job, const Job::Elements& at,
                                            const QueryTile& tile, const Bounds& bounds) {
    // dS is read sheared, so that a column holds one distance for all queries. It is numbered by
    // the key at which the tile's first query has that distance.
    const int to_row = first_row(job, at, tile);
    const Range seen = seen_distances(job.reach, bounds, tile.first_query) + tile.first_query;
    const Range used = seen & Range{0, job.tensors[kPositions].rows} + -to_row;
    block.template add_products</*kShears=*/true>(used.widened<8>(),
                                                  job.rows(kPositions, at, tile.head), to_row,
                                                  used + to_row, used.size() == seen.size());
  }

  // Collective: one block's share of the positions' gradient, which is the transpose of the sheared
  // dS times the queries. The block takes kBlockRows distances of one head in one copy.
  template <class Block, class Gradients>
  __device__ static void sum_own_gradient(Block& block, const Job& job, const Gradients& gradients,
                                          uint32_t number) {
    const auto [without_tile, tile] = gradients.distance_tiles.divide(number);
    const auto [without_copy, copy] = gradients.copies.divide(without_tile);
    const int heads = job.tensors[kPositions].group.value();
    const int elements = gradients.elements_per_group.value();
    const auto [in_slab, head] = job.heads.divide(without_copy * heads);
    const int group = gradients.first_group + in_slab;
    const int first = gradients.distances.begin + tile * kBlockRows;
    const float scale = job.scale(job.elements(group * elements));
    const bool has_terms = block.template add_transposed_products</*kShears=*/true>(
        {.elements = Range{0, elements} + group * elements,
         .heads = Range{0, heads} + head,
         .queries = {1 - first - kBlockRows, job.sizes.keys - first},
         .copies = gradients.copies,
         .copy = int(copy)},
        first, gradients.distances.end, kLogitGradients, kQueriesForPositions);
    if (!has_terms) return;
    const Heads& totals = gradients.of[kPositions];
    block.add_to(totals.of(group * gradients.copies.value() + copy, head), tile * kBlockRows,
                 totals.rows, scale);
  }

 private:
  // Collective in the warp. The values of key minus query that some query of the tile sees. Rows
  // of the positions that are outside them may hold anything.
  __device__ static Range seen_distances(const Reach& reach, const Bounds& bounds,
                                         int first_query) {
    Range all{kUnlimited, -kUnlimited};
    for (int row = lane_id(); row < kBlockRows; row += kWarpSize) {
      const int query = first_query + row;
      const Range own = bounds.keys_of(reach, {query, query + 1}) + -query;
      if (!own.is_empty()) all = {min(all.begin, own.begin), max(all.end, own.end)};
    }
    all = {__reduce_min_sync(kFullWarp, all.begin), __reduce_max_sync(kFullWarp, all.end)};
    return all.is_empty() ? Range{} : all;
  }
};

}  // namespace gpuops::attention
