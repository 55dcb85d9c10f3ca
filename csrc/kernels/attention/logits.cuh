// Walks a strip of queries along the keys that it sees, and gives each warp its masked logits.
//
// Query i and key j need row offset + j - i of the positions. A team of warps multiplies its
// queries by the rows that each step brings into reach, which gives a band; shifting every row of
// that by its own amount gives the position term, onto which the content term is accumulated. The
// end of one step's band is the start of the next's, so no product is computed twice.
#pragma once

#include "kernels/attention/job.cuh"
#include "kernels/attention/rings.cuh"
#include "kernels/attention/skew.cuh"

namespace gpuops {

template <class Mma, int kRows, int kKeys>
class KeyWalk {
  using Element = typename Mma::Element;
  using Job = AttentionJob;
  using Loaded = typename Mma::template Loaded<kRows, kKeys>;
  static constexpr int kSize = Mma::kSize, kTeamRows = Mma::kTeamRows;
  static constexpr int kParkedAt = round_up(Loaded::kBytes, kSwizzleBytes);

 public:
  static constexpr int kSharedBytes = kParkedAt + kRows * Mma::kParkedRowBytes;

  const int first_row;  // Of this warp.
  bool sees_any[2];     // For this lane's two rows.

  // Collective: starts loading. `columns` are the keys to walk, in whole steps.
  __device__ KeyWalk(const Job& job, const typename Mma::Sources& sources, const Strip& strip,
                     const Job::Elements& at, const Bounds& bounds, Range columns)
      : first_row(strip.first_query + warp_id() * kWarpRows),
        job_(job),
        team_row_((first_row - strip.first_query) & -kTeamRows),
        rings_(job, sources,
               {at, strip.head, columns,
                bounds.keys_of(job.reach, Range{0, kRows} + strip.first_query),
                job.offset(at) - strip.first_query}) {
    const auto seen_by = [&](int row, int rows) {
      return bounds.keys_of(job.reach, {row, row + rows});
    };
    for (int half = 0; half < 2; ++half) {
      seen_[half] = seen_by(first_row + 8 * half + lane_row(), 1);
      sees_any[half] = !seen_[half].is_empty();
    }
    seen_by_warp_ = seen_by(first_row, 1) & seen_by(first_row + kWarpRows - 1, 1);
    team_columns_ = seen_by(first_row & -kTeamRows, kTeamRows).template widened<kKeys>() & columns;
  }

  // This warp's queries plus a bias. Those that see no key may hold anything, and are not read.
  struct Queries {
    Vectors<kSize> for_keys, for_positions;
  };

  __device__ Queries load_queries(const Strip& strip, const Job::Elements& at) const {
    auto query =
        Vectors<kSize>::load(job_.query.of(at[Job::kQuery], strip.head), first_row, sees_any);
    const auto plus = [&](Rows bias) {
      bias.stride = 0;
      auto sum = Vectors<kSize>::load(bias, 0, {true, false});
      for (int half = 1; half >= 0; --half) {
#pragma unroll
        for (int i = 0; i < kSize / 8; ++i) {
          sum.word(i, half) =
              bit_cast<uint32_t>(__hadd2(bit_cast<PairOf<Element>>(sum.word(i, 0)),
                                         bit_cast<PairOf<Element>>(query.word(i, half))));
        }
      }
      return sum;
    };
    return {plus(job_.content_bias.of(at[Job::kContentBias], strip.head)),
            plus(job_.position_bias.of(at[Job::kPositionBias], strip.head))};
  }

  __device__ bool is_last(int first_key) const { return first_key + kKeys == team_columns_.end; }

  // Replaces the entries for the keys that this lane's rows do not see, in the step from `first`.
  __device__ void mask(Sums<kKeys>& scores, int first, float hidden) const {
    if (seen_by_warp_.begin <= first && first + kKeys <= seen_by_warp_.end) return;
    for_each_pair<kKeys>([&](int block, int half) {
      const Range columns = seen_[half] + -(first + lane_column());
      for (int i = 0; i < 2; ++i) {
        if (!columns.contains(8 * block + i)) scores.at[block][half][i] = hidden;
      }
    });
  }

  // Collective. For each step calls beside(tile of values), which starts one product that may
  // run during the skew, and then use(first key, unscaled logits, tile of values). If the team sees
  // none of a step's keys, it calls skip(first key) instead.
  template <class Beside, class Use, class Skip>
  __device__ void run(const Queries& queries, Beside beside, Use use, Skip skip) {
    const auto for_keys = Mma::park(
        queries.for_keys, ptx::shared_base() + kParkedAt + team_row_ * Mma::kParkedRowBytes,
        first_row % kTeamRows);
    const Operand<kSize> for_positions = queries.for_positions.operand();
    Sums<kKeys> band;
    for (rings_.begin(); !rings_.columns().is_empty(); rings_.advance()) {
      rings_.acquire();
      const int first_key = rings_.columns().begin;
      const bool is_seen = team_columns_.contains(first_key);
      if (!is_seen || !Mma::kIsAsynchronous) rings_.refill();
      if (is_seen) {
        Sums<kKeys> logits;
        compute(logits, band, for_keys, for_positions, beside);
        rings_.release();
        mask(logits, first_key, -INFINITY);
        use(first_key, logits, rings_.values());
      } else {
        rings_.release();
        skip(first_key);
      }
    }
  }

 private:
  template <class Beside>
  __device__ void compute(Sums<kKeys>& logits, Sums<kKeys>& band, const auto& for_keys,
                          const Operand<kSize>& for_positions, Beside beside) const {
    const auto positions_from = [&](int start) {
      return [=, this](int row) { return rings_.positions(start + row - team_row_); };
    };
    const auto keys = [&](int row) { return rings_.keys() + row * Tile<kSize>::kRowBytes; };
    if (rings_.columns().begin == team_columns_.begin) {
      Sums<kTeamRows> before;
      Mma::template start_dot<false>(before, for_positions, positions_from(-kTeamRows));
      Mma::finish(before);
      for_each_pair<kTeamRows>([&](int block, int half) {
        for (int i = 0; i < 2; ++i)
          band.at[(kKeys - kTeamRows) / 8 + block][half][i] = before.at[block][half][i];
      });
    }
    const int lag = first_row & (kTeamRows - 1);
    dispatch_lag<kTeamRows, kKeys>(lag, [&](auto skew) { skew.recall(logits, band); });
    Mma::template start_dot<false>(band, for_positions, positions_from(0));
    if constexpr (Mma::kIsAsynchronous) {
      beside(rings_.values());
      rings_.refill();
    }
    Mma::template finish<1>(band);
    dispatch_lag<kTeamRows, kKeys>(lag, [&](auto skew) { skew.apply(logits, band); });
    Mma::template start_dot<true>(logits, for_keys, keys);
    Mma::finish(logits);
    if constexpr (!Mma::kIsAsynchronous) beside(rings_.values());
  }

  const Job& job_;
  const int team_row_;  // In the strip.
  Loaded rings_;
  Range seen_[2];
  Range seen_by_warp_;  // By each of its rows.
  Range team_columns_;
};

}  // namespace gpuops
