// The table strategy, for an output whose indexed axis is short. A block reduces one chunk of the
// terms of one tile of the output.
#include "kernels/scatter/table.cuh"

#include "core/status.h"
#include "kernels/scatter/lookup.cuh"
#include "kernels/scatter/partials.cuh"
#include "kernels/scatter/table_tiles.h"

namespace gpuops::scatter {
namespace {

template <class Reduce, class Offset>
struct TableScatter {
  const typename Reduce::Term* updates;
  Indices indices;
  Lookup<Offset> lookup;
  Output<Reduce> out;
  Partials<typename Reduce::Total>
      partials;  // If there are several chunks, a whole output for each.
  Offset terms, terms_per_chunk, step, cut_size;
  Offsets<Offset, kOperands> cut_strides;
  uint32_t extent, rows;
  Divisor<uint32_t> bins, width, pieces, ranges, chunks;
  Indexer<Offset, kOperands> outer, term_offsets;
};

template <class Reduce, class Offset, int kChannels, bool kWeighted>
__global__ void __launch_bounds__(kBlockThreads)
    reduce_chunk_in_table(const __grid_constant__ TableScatter<Reduce, Offset> job) {
  using T = typename Reduce::Term;
  using S = typename Reduce::Total;
  using P = Partials<S>;
  // Blocks that read the same sectors run together.
  const auto [after_piece, piece] = job.pieces.divide(blockIdx.x);
  const auto [after_range, range] = job.ranges.divide(after_piece);
  const auto [outer, chunk] = job.chunks.divide(after_range);
  const Offset first = Offset{piece} * job.extent, first_row = Offset{range} * job.rows;
  auto origin = job.outer(outer);
  for (int i = 0; i < kOperands; ++i) origin.of[i] += first * job.cut_strides[i];
  // The last piece and the last range may be short.
  const uint32_t extent = min<Offset>(job.cut_size - first, job.extent);
  const uint32_t columns_end = extent * job.cut_strides[kOut], width = job.width.value();
  const uint32_t rows = min<Offset>(job.indices.range.size - first_row, job.rows);

  const auto load = [&](const Offset(&positions)[kTableSteps], Terms<Reduce, kChannels>& terms) {
    Offsets<Offset, kOperands> at[kTableSteps];
    job.term_offsets(positions, at);
    Offset index_at[kTableSteps], places[kTableSteps], named[kTableSteps];
    S scales[kTableSteps];
    T values[kTableSteps][kChannels];
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      terms.bins[s] = at[s][kOut];
      const bool exists = terms.bins[s] < columns_end;
      for (int i = 0; i < kOperands; ++i) at[s].of[i] = exists ? at[s][i] + origin[i] : 0;
      index_at[s] = at[s][kIndex];
      for (uint32_t c = 0; c < kChannels && !kWeighted; ++c)
        values[s][c] =
            job.updates[at[s][kUpdate] + (c < extent ? c : 0) * job.cut_strides[kUpdate]];
    }
    if constexpr (kWeighted) {
      job.lookup.read(at, places, scales);
#pragma unroll
      for (int s = 0; s < kTableSteps; ++s)
        values[s][0] = job.lookup.element(job.updates, places[s]);
    }
    job.indices.positions(index_at, named);
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      const Offset row = named[s] - first_row;
      const bool counts = row < rows && terms.bins[s] < columns_end &&
                          !(kWeighted && places[s] == Lookup<Offset>::kSkipped);
      terms.bins[s] = counts ? terms.bins[s] + row * width : kNoBin;
      for (int c = 0; c < kChannels; ++c) {
        if constexpr (kWeighted) {
          terms.values[s][c] = Reduce::weigh(scales[s], values[s][c]);
        } else {
          terms.values[s][c] = job.out.reduction.lift(values[s][c]);
        }
      }
    }
  };
  const Offset begin = chunk * job.terms_per_chunk;
  const S* table = reduce_into_table<Reduce, kChannels>(
      begin, min(begin + job.terms_per_chunk, job.terms), job.bins.value(), load);

  const bool is_whole = job.chunks.value() == 1;
  S* const partial = job.partials.row(chunk, chunk == 0 ? P::kBegun : P::kContinued);
  const Offset target = origin[kOut] + first_row * job.step;
  // A tile that is cut outside the indexed axis goes on past its rows.
  const uint32_t count = max(rows * width, columns_end);
  const auto total_of = [&](uint32_t i) {
    const auto [channel, bin] = job.bins.divide(i);
    return table[kChannels == 1 ? i : bin * kChannels + channel];
  };
  write_table(count, job.out, is_whole ? nullptr : partial, total_of, [&](uint32_t bin) {
    const auto [row, column] = job.width.divide(bin);
    return column < columns_end ? target + row * job.step + column : kOutside<Offset>;
  });
  if (!is_whole && target == 0 && threadIdx.x == 0) {
    job.partials.target(chunk, P::kBegun) = chunk == 0 ? 0 : P::kUnused;
    job.partials.target(chunk, P::kContinued) = chunk == 0 ? P::kUnused : 0;
  }
}

// Each chunk should have more terms than bins to write out, unless the GPU would stand idle.
int64_t chunks_wanted(int64_t tiles, int64_t terms, int64_t bins, int threads) {
  const int64_t most = terms / (2 * kTableSteps * threads);
  return min(most,
             max(min(kMostTableBlocks / tiles, terms / bins), kNominalMultiprocessors / tiles));
}

template <class Reduce, class Offset, int kChannels, bool kWeighted>
cudaError_t launch_tables(const Job& job, Reduce reduction, const TableTiles& tile,
                          Scratch scratch) {
  using T = typename Reduce::Term;
  using S = typename Reduce::Total;
  const int64_t ranges = ceil_div(job.axis_size(), tile.rows), terms = tile.terms.count();
  const int64_t tiles = tile.outer.count() * tile.pieces() * ranges;
  const int64_t table_bytes = round_up<int64_t>(tile.bins * sizeof(S), kVectorBytes);
  const int threads = table_threads(table_bytes);
  const int64_t allowed = max<int64_t>(min(chunks_wanted(tiles, terms, tile.bins, threads),
                                           Partials<S>::most_chunks(scratch, job.outputs())),
                                       1);
  const int64_t terms_per_chunk = round_up(ceil_div(terms, allowed), kTableSteps * threads);
  const int64_t chunks = ceil_div(terms, terms_per_chunk);

  TableScatter<Reduce, Offset> scatter{
      .updates = reinterpret_cast<const T*>(job.updates.data),
      .indices = job.positions(),
      .lookup = {job, 1},
      .out = {job, reduction},
      .partials = Partials<S>::take(scratch, chunks > 1 ? chunks : 0, job.outputs()),
      .terms = Offset(terms),
      .terms_per_chunk = Offset(terms_per_chunk),
      .step = Offset(job.step),
      .cut_size = Offset(tile.cut.size),
      .extent = uint32_t(tile.extent),
      .rows = uint32_t(tile.rows),
      .bins = Divisor<uint32_t>(tile.bins / kChannels),
      .width = Divisor<uint32_t>(tile.width),
      .pieces = Divisor<uint32_t>(tile.pieces()),
      .ranges = Divisor<uint32_t>(ranges),
      .chunks = Divisor<uint32_t>(chunks),
      .outer = Indexer<Offset, kOperands>(tile.outer),
      .term_offsets = Indexer<Offset, kOperands>(tile.terms)};
  std::ranges::copy(tile.cut.strides, scatter.cut_strides.of);
  GPUOPS_TRY(launch(reduce_chunk_in_table<Reduce, Offset, kChannels, kWeighted>,
                    {tiles * chunks, threads, table_bytes}, job.stream, scatter));
  if (chunks == 1) return cudaSuccess;
  const PartialsPlan plan{.groups = 1 << lane_bits_for(chunks / 8, kWarpSize), .spacing = chunks};
  return combine_partials(scatter.partials, scatter.out, job.outputs(), plan, job.stream);
}

}  // namespace

cudaError_t reduce_in_tables(const Job& job, Scratch scratch) {
  const bool is_huge = !job.has_32_bit_terms();
  const TableTiles tiles(job, is_huge || job.weighted ? 1 : kSharedChannels);
  if (!tiles.terms.fits() || !tiles.outer.fits()) return cudaErrorNotSupported;
  return dispatch_reduction(job, [&]<class Reduce>(Reduce reduction) {
    if (is_huge) return launch_tables<Reduce, uint64_t, 1, false>(job, reduction, tiles, scratch);
    if (tiles.has_channels)
      return launch_tables<Reduce, uint32_t, kSharedChannels, false>(job, reduction, tiles,
                                                                     scratch);
    return dispatch_weighted<Reduce>(job, [&]<bool kWeighted>() {
      return launch_tables<Reduce, uint32_t, 1, kWeighted>(job, reduction, tiles, scratch);
    });
  });
}

}  // namespace gpuops::scatter
