// The backward pass's second half. Each block owns 128 rows of one gradient, and adds a slab's
// terms to them in a fixed order, so no sum needs atomics.
#pragma once

#include "kernels/attention/heaviest_column.cuh"
#include "kernels/attention/score_products.cuh"

namespace gpuops {

struct GradientJob {
  Heads query, key, value, distances, content_bias, position_bias;
  Range reachable;  // The distances that `distances` has rows for.
  Divisor<uint32_t> copies, elements_per_group;
  Divisor<uint32_t> key_tiles, distance_tiles;
  int stages;

  Slab slab;
  // The key heads, and the groups of batch elements, that the slab has strips of.
  int first_key_head, first_group;
  // f32 sums for a key head that takes several slabs: its keys, then its values. Else null.
  std::byte* carried;
  bool completes_keys;
  uint32_t distance_blocks, key_blocks;
};

template <class Mma>
class GradientBlock {
  using Element = typename Mma::Element;
  using Job = AttentionJob;
  static constexpr int kSize = Mma::kSize;

 public:
  __device__ GradientBlock(const Job& job, const GradientJob& gradients)
      : job_(job),
        gradients_(gradients),
        slab_(gradients.slab),
        first_row_(warp_id() * kWarpRows) {}

  __device__ void sum_for_queries(int number) {
    const Strip strip = job_.strip(number);
    const auto at = job_.elements(strip.element);
    const Bounds bounds = job_.bounds(at);
    const Extent extent = slab_.extent(job_, bounds, strip.first_query);
    const Scores scores = slab_.scores(number, Slab::kLogitGradients);
    float residues[2][2] = {};
    const auto along = [&]<class Form>(Form, Range columns, const Rows& rows, int to_row,
                                       Range present, bool has_every_term) {
      int first = columns.begin;
      const auto start_step = [&](uint32_t left, uint32_t right) {
        if (first >= columns.end) return false;
        Form::stage(left, scores, extent, 0, first);
        Mma::Layout::template stage<kSlabTile>(right, rows, first + to_row, present);
        first += kSlabTile;
        return true;
      };
      HeaviestColumns<Element> heaviest;
      accumulate_products<Mma, Form>(sums_, gradients_.stages, is_needed(extent.rows), start_step,
                                     [&](const auto& terms) {
                                       if constexpr (!Form::kIsSheared)
                                         add_row_sums<Element>(residues, terms);
                                       heaviest.observe(terms);
                                     });
      for (int half = 0; half < 2; ++half) {
        const std::optional<int> column = heaviest.of_row(half);
        if (!column || !has_every_term) continue;
        const int row = columns.begin + *column + to_row;
        if (present.contains(row)) cancel_mean(half, residues[half][0], rows, row);
      }
      return sum_column();
    };
    const float of_keys = along(ScoreTile<false, false>{}, extent.columns,
                                job_.key.of(at[Job::kKey], strip.head), 0, extent.keys, true);
    // Sheared, a column is the key at which the strip's first query has that distance.
    const int to_position = job_.offset(at) - strip.first_query;
    const Range seen = seen_distances(bounds, strip.first_query) + strip.first_query;
    const Range table{0, job_.positions.rows}, found = seen & table + -to_position;
    const float of_both = along(ScoreTile<false, true>{}, found.widened<8>(),
                                job_.positions.of(at[Job::kPositions], strip.head), to_position,
                                found + to_position, found.size() == seen.size());
    const float scale = job_.scale(at);
    store(gradients_.query.of(strip.element, strip.head), strip.first_query, job_.query.rows,
          scale);
    const auto store_bias = [&](const Heads& to, float sum) {
      std::byte* const row =
          to.of(strip.element, strip.head).block(strip.first_query / kStripRows, 0);
      if (threadIdx.x < to.bytes / sizeof(float))
        reinterpret_cast<float*>(row)[threadIdx.x] = sum * scale;
    };
    store_bias(gradients_.content_bias, of_keys);
    store_bias(gradients_.position_bias, of_both - of_keys);
  }

  __device__ void sum_for_keys(uint32_t block, bool is_for_values) {
    const auto [key_head, tile] = gradients_.key_tiles.divide(block);
    const int group = job_.key.group.value(), first_key = tile * kStripRows;
    const auto [element, head] = job_.heads.divide((gradients_.first_key_head + key_head) * group);
    const Range reachable = gradients_.reachable;
    const bool has_terms = accumulate_columns<false>(
        {int(element), int(element) + 1}, Range{0, group} + head,
        {first_key - reachable.end + 1, first_key + kStripRows - reachable.begin}, {}, 0, first_key,
        job_.key.rows, is_for_values ? Slab::kWeights : Slab::kLogitGradients,
        is_for_values ? Slab::kCotangent : Slab::kForKeys);
    if (gradients_.carried) {
      const int stride = kSize * sizeof(float);
      const Rows carried{gradients_.carried + is_for_values * int64_t{job_.key.rows} * stride,
                         stride, kSize / 4};
      if (has_terms || gradients_.completes_keys) add_to(carried, first_key, job_.key.rows, 1);
    }
    if (gradients_.completes_keys) {
      store((is_for_values ? gradients_.value : gradients_.key).of(element, head), first_key,
            job_.key.rows,
            is_for_values ? job_.dropout.rescale : job_.scale(job_.elements(element)));
    }
  }

  __device__ void sum_for_distances(uint32_t block) {
    const auto [without_tile, tile] = gradients_.distance_tiles.divide(block);
    const auto [without_copy, copy] = gradients_.copies.divide(without_tile);
    const int heads = job_.positions.group.value(),
              elements = gradients_.elements_per_group.value();
    const auto [in_slab, head] = job_.heads.divide(without_copy * heads);
    const int group = gradients_.first_group + in_slab;
    const int first = gradients_.reachable.begin + tile * kStripRows;
    if (accumulate_columns<true>(Range{0, elements} + group * elements, Range{0, heads} + head,
                                 {1 - first - kStripRows, job_.key.rows - first}, gradients_.copies,
                                 copy, first, gradients_.reachable.end, Slab::kLogitGradients,
                                 Slab::kForPositions)) {
      add_to(gradients_.distances.of(group * gradients_.copies.value() + copy, head),
             tile * kStripRows, gradients_.distances.rows,
             job_.scale(job_.elements(group * elements)));
    }
  }

 private:
  __device__ bool is_needed(int rows) const {
    return first_row_ / Mma::kTeamRows * Mma::kTeamRows < rows;
  }

  // Collective in the warp. The values of key minus query that some query of the strip sees. Rows
  // of the positions that are outside them may hold anything.
  __device__ Range seen_distances(const Bounds& bounds, int first_query) const {
    Range all{kUnlimited, -kUnlimited};
    for (int query = first_query + lane_id(); query < first_query + kStripRows;
         query += kWarpSize) {
      const Range own = bounds.keys_of(job_.reach, {query, query + 1}) + -query;
      if (!own.is_empty()) all = {lesser(all.begin, own.begin), greater(all.end, own.end)};
    }
    all = {__reduce_min_sync(kFullWarp, all.begin), __reduce_max_sync(kFullWarp, all.end)};
    return all.is_empty() ? Range{} : all;
  }

  // A row of the logits' gradients sums to 0, so a mean that the keys share cancels. Once rounded,
  // the row sums to a residue instead. This takes residue times the mean out again. The key with
  // the row's own largest term stands for the mean: a key that the row gives no weight, or cannot
  // see, may be of any size.
  __device__ void cancel_mean(int half, float residue, const Rows& rows, int row) {
#pragma unroll
    for (int block = 0; block < kSize / 8; ++block) {
      if (block >= rows.blocks) continue;
      const float2 mean =
          widen<Element>(Pack<4>::load(rows.block(row, block) + 2 * lane_column()).words[0]);
      sums_.at[block][half][0] -= residue * mean.x;
      sums_.at[block][half][1] -= residue * mean.y;
    }
  }

  // Adds matrix^T factor for 128 columns from `first`, over the slab's strips that have these
  // elements, heads and queries. Strips are dealt to the copies in turn.
  template <bool kShears>
  __device__ bool accumulate_columns(Range elements, Range heads, Range queries,
                                     Divisor<uint32_t> copies, int copy, int first, int end,
                                     Slab::Matrix matrix, Slab::Factor factor) {
    using Form = ScoreTile<true, kShears>;
    const int per_head = job_.strips_per_head.value();
    elements = elements & Range{int(job_.strip(slab_.strips.begin).element),
                                int(job_.strip(slab_.strips.end - 1).element) + 1};
    queries = (queries & Range{0, job_.query.rows}).widened<kStripRows>();
    int element = elements.begin - 1, head = heads.end, head_start = 0, row = 0;
    Range strips{};
    Bounds bounds{};
    // From a head's strip with this number to the next of this copy.
    const auto to_own = [&](int number) {
      const int behind = copy - int(copies.divide(number).remainder);
      return behind < 0 ? behind + int(copies.value()) : behind;
    };
    const auto next_head = [&] {
      if (element >= elements.end) return false;
      if (++head >= heads.end) {
        ++element;
        if (kShears) element += job_.strips_per_head.divide(to_own(element * per_head)).quotient;
        if (element >= elements.end) return false;
        head = heads.begin;
        bounds = job_.bounds(job_.elements(element));
      }
      head_start = (element * job_.heads.value() + head) * per_head;
      strips =
          Range{queries.begin / kStripRows, queries.end / kStripRows} + head_start & slab_.strips;
      if (kShears) strips.begin += to_own(element * per_head + strips.begin - head_start);
      return true;
    };
    return accumulate_products<Mma, Form>(
        sums_, gradients_.stages, is_needed(end - first),
        [&](uint32_t left, uint32_t right) {
          while (true) {
            while (strips.is_empty()) {
              if (!next_head()) return false;
            }
            const int strip = strips.begin, first_row = row;
            row = (row + kSlabTile) % kStripRows;
            if (row == 0) strips.begin += copies.value();
            const int first_query = (strip - head_start) * kStripRows;
            const Extent extent = slab_.extent(job_, bounds, first_query);
            const int column = first + kShears * (first_query + first_row);
            const Range read = Range{0, kStripRows + kShears * kSlabTile} + column;
            if (first_row >= extent.rows || (read & extent.keys).is_empty()) continue;
            Form::stage(left, slab_.scores(strip, matrix), extent, first_row, column);
            Mma::Layout::template stage<kSlabTile>(right, slab_.factor(strip, factor), first_row,
                                                   {0, extent.rows});
            return true;
          }
        },
        [](const auto&) {});
  }

  // Collective: gives thread c the sum of column c.
  __device__ float sum_column() const {
    float partial[kSize / 8][2];
    for_each_pair<kSize>([&](int block, int i) {
      partial[block][i] = sums_.at[block][0][i] + sums_.at[block][1][i];
    });
    // Each exchange leaves a lane half as many columns, summed over twice as many rows.
#pragma unroll
    for (int round = 1; round <= 3; ++round) {
      const int bit = kWarpSize >> round, count = kSize / 8 >> round;
      const bool is_upper = threadIdx.x & bit;
      for_each_pair<kSize / 2>([&](int block, int i) {
        if (block >= count) return;
        const float low = partial[block][i], high = partial[block + count][i];
        partial[block][i] =
            (is_upper ? high : low) + __shfl_xor_sync(kFullWarp, is_upper ? low : high, bit);
      });
    }
    __syncthreads();
    float* const of_warps = ptx::shared_pointer<float>(ptx::shared_base());
    for_each_pair<kSize / 8>([&](int block, int i) {
      of_warps[first_row_ / kWarpRows * kSize + lane_row() * kSize / 8 + 8 * block + lane_column() +
               i] = partial[block][i];
    });
    __syncthreads();
    float sum = 0;
    for (int warp = 0; warp < kStripRows / kWarpRows; ++warp)
      sum += of_warps[warp * kSize + threadIdx.x % kSize];
    __syncthreads();
    return sum;
  }

  __device__ void store(const Rows& to, int first, int end, float scale) const {
    Vectors<kSize>::of(narrow<Element>(sums_, scale)).store(to, first + first_row_, end);
  }

  // For rows of f32. Leaves the new totals here too.
  __device__ void add_to(const Rows& totals, int first, int end, float scale) {
    const auto for_each_total = [&](auto f) {
      for_each_pair<kSize>([&](int block, int half) {
        const int row = first + first_row_ + 8 * half + lane_row();
        if (row < end && 2 * block < totals.blocks)
          f(reinterpret_cast<float2*>(totals.block(row, 2 * block))[threadIdx.x % 4],
            sums_.at[block][half]);
      });
    };
    for_each_total([&](float2 total, float (&pair)[2]) {
      pair[0] = pair[0] * scale + total.x;
      pair[1] = pair[1] * scale + total.y;
    });
    for_each_total([](float2& total, const float (&pair)[2]) { total = {pair[0], pair[1]}; });
  }

  const Job& job_;
  const GradientJob& gradients_;
  const Slab& slab_;
  const int first_row_;  // Of this warp, among the block's.
  Sums<kSize> sums_{};
};

// One launch for all of them fills the GPU. The blocks with the most steps start first.
template <class Mma>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sum_input_gradients(const __grid_constant__ AttentionJob job,
                        const __grid_constant__ GradientJob gradients) {
  GradientBlock<Mma> owner(job, gradients);
  uint32_t block = blockIdx.x;
  if (block < gradients.distance_blocks) return owner.sum_for_distances(block);
  block -= gradients.distance_blocks;
  if (block < gradients.slab.strips.size())
    return owner.sum_for_queries(gradients.slab.strips.begin + block);
  block -= gradients.slab.strips.size();
  const bool is_for_values = block >= gradients.key_blocks;
  owner.sum_for_keys(is_for_values ? block - gradients.key_blocks : block, is_for_values);
}

}  // namespace gpuops
