// The second half of the backward pass, which multiplies a slab's P and dS into the gradients:
//
//   dQ = dS . keys, plus the position term's part
//   dK = dS^T . queries
//   dV = P^T . cotangent
//
// Each block owns kBlockRows rows of one gradient and adds its terms in a fixed order, so no sum
// needs atomics.
#pragma once

#include "kernels/attention/heaviest_column.cuh"
#include "kernels/attention/score_products.cuh"

namespace gpuops::attention {

struct GradientJob {
  Heads of[kGradients];
  Range distances;  // Those that the positions' gradient has rows for.
  Divisor<uint32_t> copies, elements_per_group;
  Divisor<uint32_t> key_tiles, distance_tiles;
  int stages;

  Slab slab;
  // The first key head, and the first group of batch elements, that the slab has query tiles of.
  int first_key_head, first_group;
  // Null, or f32 sums for a key head that takes several slabs: its dK, then its dV.
  std::byte* carried;
  bool completes_keys;  // Whether this is the last slab of its key heads.
  uint32_t distance_blocks, key_blocks;
};

// The query tiles whose scores a block sums over.
struct TileSelection {
  Range elements, heads, queries;
  // Tiles are dealt to the copies of a gradient in turn, and the block takes those of one.
  Divisor<uint32_t> copies;
  int copy;
};

// One block's rows of a gradient, as they are summed. All calls are collective.
template <class Mma>
class GradientBlock {
  using Element = typename Mma::Element;
  static constexpr int kSize = Mma::kSize;

 public:
  __device__ GradientBlock(const Job& job, const GradientJob& gradients)
      : job_(job),
        gradients_(gradients),
        slab_(gradients.slab),
        first_row_(warp_id() * kWarpRows) {}

  // dQ of one query tile, and that tile's share of the two biases' gradients. A bias is added to
  // every query, so its gradient is the sum over queries of its term's part of dQ.
  template <class Position>
  __device__ void sum_for_queries(int number) {
    const QueryTile tile = job_.query_tile(number);
    const auto at = job_.elements(tile.element);
    const Bounds bounds = job_.bounds(at);
    const float scale = job_.scale(at);
    extent_ = slab_.extent(job_, bounds, tile.first_query);
    scores_ = slab_.scores(number, kLogitGradients);

    add_products<false>(extent_.columns, job_.rows(kKey, at, tile.head), 0, extent_.keys, true);
    const float of_content = sum_column();
    Position::add_query_gradient(*this, job_, at, tile, bounds);
    const float of_both = sum_column();

    const auto rows_of = [&](Tensor tensor) {
      return gradients_.of[tensor].of(tile.element, tile.head);
    };
    store(rows_of(kQuery), tile.first_query, job_.sizes.queries, scale);
    const auto store_bias = [&](Tensor bias, float sum) {
      std::byte* const row = rows_of(bias).block(tile.first_query / kBlockRows, 0);
      if (threadIdx.x < job_.sizes.head_size)
        reinterpret_cast<float*>(row)[threadIdx.x] = sum * scale;
    };
    store_bias(kContentBias, of_content);
    store_bias(kPositionBias, of_both - of_content);
  }

  // dK or dV of one tile of keys, summed over the query heads that share them.
  __device__ void sum_for_keys(uint32_t number, bool is_for_values) {
    const auto [key_head, tile] = gradients_.key_tiles.divide(number);
    const int group = job_.tensors[kKey].group.value(), first_key = tile * kBlockRows;
    const int keys = job_.sizes.keys;
    const auto [element, head] = job_.heads.divide((gradients_.first_key_head + key_head) * group);
    const float scale = is_for_values ? job_.dropout.rescale : job_.scale(job_.elements(element));
    const Range distances = gradients_.distances;
    const bool has_terms = add_transposed_products<false>(
        {.elements = {int(element), int(element) + 1},
         .heads = Range{0, group} + head,
         .queries = {first_key - distances.end + 1, first_key + kBlockRows - distances.begin}},
        first_key, keys, is_for_values ? kWeights : kLogitGradients,
        is_for_values ? kCotangentRows : kQueriesForKeys);
    if (gradients_.carried) {
      const int stride = kSize * sizeof(float);
      const Rows carried{gradients_.carried + is_for_values * int64_t{keys} * stride, stride,
                         kSize / 4};
      if (has_terms || gradients_.completes_keys) add_to(carried, first_key, keys, 1);
    }
    if (gradients_.completes_keys)
      store(gradients_.of[is_for_values ? kValue : kKey].of(element, head), first_key, keys, scale);
  }

  // During sum_for_queries: adds these `columns` of the tile's dS times `rows`, where column c goes
  // with row c + to_row. Rows that are not `present` count as zeros. `has_every_term` says that all
  // of dS meets a row that is present.
  template <bool kShears>
  __device__ void add_products(Range columns, const Rows& rows, int to_row, Range present,
                               bool has_every_term) {
    using Form = ScoreTile<false, kShears>;
    int first = columns.begin;
    const auto start_step = [&](uint32_t left, uint32_t right) {
      if (first >= columns.end) return false;
      Form::stage(left, scores_, extent_, 0, first);
      Mma::Layout::template stage<kStepColumns>(right, rows, first + to_row, present);
      first += kStepColumns;
      return true;
    };
    HeaviestColumns<Element> heaviest;
    accumulate_products<Mma, Form>(sums_, gradients_.stages, is_needed(extent_.rows), start_step,
                                   [&](const auto& terms) {
                                     // Shearing a row does not change its sum.
                                     if constexpr (!kShears)
                                       add_row_sums<Element>(residues_, terms);
                                     heaviest.observe(terms);
                                   });
    int anchors[2];
    bool has_anchor[2];
    for (int half = 0; half < 2; ++half) {
      const std::optional<int> column = heaviest.of_row(half);
      anchors[half] = columns.begin + column.value_or(0) + to_row;
      has_anchor[half] = column && has_every_term && present.contains(anchors[half]);
    }
    cancel_mean(Vectors<kSize>::load(rows, anchors, has_anchor).operand());
  }

  // Adds scores^T times `rows` for the kBlockRows columns from `first` on, over the slab's query
  // tiles that are selected. Columns from `end` on are not needed. Returns whether it added any.
  template <bool kShears>
  __device__ bool add_transposed_products(const TileSelection& selected, int first, int end,
                                          ScoreMatrix scores, RowMatrix rows) {
    using Form = ScoreTile<true, kShears>;
    const int per_head = job_.tiles_per_head.value();
    const Range heads = selected.heads;
    const Range elements =
        selected.elements & Range{int(job_.query_tile(slab_.tiles.begin).element),
                                  int(job_.query_tile(slab_.tiles.end - 1).element) + 1};
    const Range queries = (selected.queries & Range{0, job_.sizes.queries}).widened<kBlockRows>();
    const Divisor<uint32_t> copies = selected.copies;
    // How far it is from a head's tile with this number to the next one that this copy takes.
    const auto to_own = [&](int number) {
      const int behind = selected.copy - int(copies.divide(number).remainder);
      return behind < 0 ? behind + int(copies.value()) : behind;
    };

    // The position of a loop over elements, heads, tiles and half tiles, which each step resumes.
    int element = elements.begin - 1, head = heads.end, head_start = 0, row = 0;
    Range tiles{};
    Bounds bounds{};
    const auto next_head = [&] {
      if (element >= elements.end) return false;
      if (++head >= heads.end) {
        ++element;
        if (kShears) element += job_.tiles_per_head.divide(to_own(element * per_head)).quotient;
        if (element >= elements.end) return false;
        head = heads.begin;
        bounds = job_.bounds(job_.elements(element));
      }
      head_start = (element * job_.heads.value() + head) * per_head;
      tiles =
          Range{queries.begin / kBlockRows, queries.end / kBlockRows} + head_start & slab_.tiles;
      if (kShears) tiles.begin += to_own(element * per_head + tiles.begin - head_start);
      return true;
    };
    const auto start_step = [&](uint32_t left, uint32_t right) {
      while (true) {
        while (tiles.is_empty()) {
          if (!next_head()) return false;
        }
        const int tile = tiles.begin, first_row = row;
        row = (row + kStepColumns) % kBlockRows;
        if (row == 0) tiles.begin += copies.value();
        const int first_query = (tile - head_start) * kBlockRows;
        const Extent extent = slab_.extent(job_, bounds, first_query);
        const int column = first + kShears * (first_query + first_row);
        const Range read = Range{0, kBlockRows + kShears * kStepColumns} + column;
        if (first_row >= extent.rows || (read & extent.keys).is_empty()) continue;
        Form::stage(left, slab_.scores(tile, scores), extent, first_row, column);
        Mma::Layout::template stage<kStepColumns>(right, slab_.rows(tile, rows), first_row,
                                                  {0, extent.rows});
        return true;
      }
    };
    return accumulate_products<Mma, Form>(sums_, gradients_.stages, is_needed(end - first),
                                          start_step, [](const auto&) {});
  }

  // Adds the block's sums times `scale` to rows of f32, and keeps the new totals as its sums.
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

 private:
  // Whether this warp's matrix product has any of the block's first `rows`.
  __device__ bool is_needed(int rows) const {
    return first_row_ / Mma::kMmaRows * Mma::kMmaRows < rows;
  }

  // A row of dS sums to 0, so a mean that all keys share cancels out of dQ. Once dS is rounded, the
  // row sums to a residue instead, and residue times mean is left over. This subtracts it.
  //
  // The key with the row's own largest term, its anchor, stands for the mean. No other would do: a
  // key that the row gives no weight, or cannot see, may be of any size.
  __device__ void cancel_mean(const Operand<kSize>& anchors) {
    for_each_pair<kSize>([&](int block, int half) {
      const float2 mean = widen<Element>(anchors.at[block][half]);
      sums_.at[block][half][0] -= residues_[half][0] * mean.x;
      sums_.at[block][half][1] -= residues_[half][0] * mean.y;
    });
  }

  // Gives thread c the sum of column c over the block's rows.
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
    for (int warp = 0; warp < kBlockRows / kWarpRows; ++warp)
      sum += of_warps[warp * kSize + threadIdx.x % kSize];
    __syncthreads();
    return sum;
  }

  __device__ void store(const Rows& to, int first, int end, float scale) const {
    Vectors<kSize>::of(narrow<Element>(sums_, scale)).store(to, first + first_row_, end);
  }

  const Job& job_;
  const GradientJob& gradients_;
  const Slab& slab_;
  const int first_row_;  // Of this warp, among the block's.
  Accumulators<kSize> sums_{};
  // For dQ: the query tile's dS, and the sums of this lane's two rows of it.
  Extent extent_;
  Scores scores_;
  float residues_[2][2] = {};
};

// One launch for all the gradients fills the GPU. The blocks with the most steps start first.
template <class Mma, class Position>
__global__ void __launch_bounds__(kBlockThreads, 2)
    sum_input_gradients(const __grid_constant__ Job job,
                        const __grid_constant__ GradientJob gradients) {
  GradientBlock<Mma> block(job, gradients);
  uint32_t number = blockIdx.x;
  if (number < gradients.distance_blocks)
    return Position::sum_own_gradient(block, job, gradients, number);
  number -= gradients.distance_blocks;
  if (number < gradients.slab.tiles.size())
    return block.template sum_for_queries<Position>(gradients.slab.tiles.begin + number);
  number -= gradients.slab.tiles.size();
  const bool is_for_values = number >= gradients.key_blocks;
  block.sum_for_keys(is_for_values ? number - gradients.key_blocks : number, is_for_values);
}

}  // namespace gpuops::attention
