// Walks a query tile along the keys that it sees, and gives each warp its masked logits. The
// forward pass and the first half of the backward pass are both such a walk.
//
// A logit is the position term, which the Position policy computes, plus the content term
// (query + content_bias) . key, which is accumulated onto that.
#pragma once

#include "kernels/attention/job.cuh"
#include "kernels/attention/stages.cuh"

namespace gpuops::attention {

// The block has kRows queries, and takes kKeys keys a step.
template <class Mma, class Position, int kRows, int kKeys>
class KeyWalk {
  using Pipeline = typename Mma::template Pipeline<kRows, kKeys, Position::kLoadsRows>;
  static constexpr int kSize = Mma::kSize, kMmaRows = Mma::kMmaRows;
  static constexpr int kQueriesAt = round_up(Pipeline::kBytes, kSwizzleBytes);
  static_assert(kRows % kMmaRows == 0, "each matrix product takes kMmaRows whole rows");
  static_assert(kKeys >= kMmaRows, "a step's band must cover the lag of a product's last row");

 public:
  static constexpr int kSharedBytes = kQueriesAt + kRows * Mma::kResidentRowBytes;

  const int first_row;  // Of this warp, among all queries.
  bool sees_any[2];     // For this lane's two rows.

  // Collective: starts loading. `columns` are the keys to walk, in whole steps.
  __device__ KeyWalk(const Job& job, const typename Mma::Maps& maps, const QueryTile& tile,
                     const Job::Elements& at, const Bounds& bounds, Range columns)
      : first_row(tile.first_query + warp_id() * kWarpRows),
        job_(job),
        row_in_tile_(first_row - tile.first_query),
        stages_(
            job, maps,
            {at, tile.head, columns, bounds.keys_of(job.reach, Range{0, kRows} + tile.first_query),
             Position::first_row(job, at, tile)}) {
    const auto seen_by = [&](int row, int rows) {
      return bounds.keys_of(job.reach, {row, row + rows});
    };
    for (int half = 0; half < 2; ++half) {
      seen_[half] = seen_by(first_row + 8 * half + lane_row(), 1);
      sees_any[half] = !seen_[half].is_empty();
    }
    seen_by_warp_ = seen_by(first_row, 1) & seen_by(first_row + kWarpRows - 1, 1);
    mma_columns_ = seen_by(first_row & -kMmaRows, kMmaRows).template widened<kKeys>() & columns;
  }

  // This warp's queries, as each of the two terms uses them.
  struct Queries {
    Vectors<kSize> for_keys;
    typename Position::Queries for_positions;
  };

  // Queries that see no key may hold anything, so they are not read.
  __device__ Queries load_queries(const QueryTile& tile, const Job::Elements& at) const {
    const auto query = Vectors<kSize>::load(job_.rows(kQuery, at, tile.head), first_row, sees_any);
    return {query.template plus_row<typename Mma::Element>(job_.rows(kContentBias, at, tile.head)),
            {job_, at, tile.head, query}};
  }

  __device__ bool is_last(int first_key) const { return first_key + kKeys == mma_columns_.end; }

  // Replaces the entries for the keys that this lane's rows do not see, in the step from `first`.
  __device__ void mask(Accumulators<kKeys>& scores, int first, float hidden) const {
    if (seen_by_warp_.begin <= first && first + kKeys <= seen_by_warp_.end) return;
    for_each_pair<kKeys>([&](int block, int half) {
      const Range columns = seen_[half] + -(first + lane_column());
      for (int i = 0; i < 2; ++i) {
        if (!columns.contains(8 * block + i)) scores.at[block][half][i] = hidden;
      }
    });
  }

  // Collective. For each step it calls:
  //   start_product(values), which may start one matrix product to run beside the logits'; then
  //   use(first key, unscaled logits, values), where `values` is that step's tile of them.
  // If no row of this warp's matrix product sees a key of the step, it calls skip(first key).
  template <class StartProduct, class Use, class Skip>
  __device__ void for_each_step(const Queries& queries, StartProduct start_product, Use use,
                                Skip skip) {
    const int mma_row = row_in_tile_ & -kMmaRows;
    const auto for_keys = Mma::make_resident(
        queries.for_keys, ptx::shared_base() + kQueriesAt + mma_row * Mma::kResidentRowBytes,
        row_in_tile_ - mma_row);
    const auto keys = [&](int row) { return stages_.keys() + row * SharedTile<kSize>::kRowBytes; };
    typename Position::template Term<kKeys> position(queries.for_positions, row_in_tile_);
    for (stages_.begin(); !stages_.columns().is_empty(); stages_.advance()) {
      stages_.acquire();
      const int first_key = stages_.columns().begin;
      const bool is_seen = mma_columns_.contains(first_key);
      if (!is_seen || !Mma::kIsAsynchronous) stages_.refill();
      if (is_seen) {
        Accumulators<kKeys> logits;
        position.compute(logits, stages_, first_key == mma_columns_.begin, [&] {
          if constexpr (Mma::kIsAsynchronous) {
            start_product(stages_.values());
            stages_.refill();
          }
        });
        Mma::template start_dot<true>(logits, for_keys, keys);
        Mma::finish(logits);
        if constexpr (!Mma::kIsAsynchronous) start_product(stages_.values());
        stages_.release();
        mask(logits, first_key, -INFINITY);
        use(first_key, logits, stages_.values());
      } else {
        stages_.release();
        skip(first_key);
      }
    }
  }

 private:
  const Job& job_;
  const int row_in_tile_;  // Of this warp's first.
  Pipeline stages_;
  Range seen_[2];       // The keys that each of this lane's two rows sees.
  Range seen_by_warp_;  // Those that every row of the warp sees.
  Range mma_columns_;   // The steps in which some row of this warp's matrix product sees a key.
};

}  // namespace gpuops::attention
