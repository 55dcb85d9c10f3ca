// For an output whose indexed axis is short. A block sums a chunk of one box's terms.
#include "kernels/scatter/table.cuh"

#include "core/status.h"
#include "kernels/scatter/lookup.cuh"
#include "kernels/scatter/partials.cuh"
#include "kernels/scatter/table_boxes.h"

namespace gpuops {
namespace {

template <class T, class Offset>
struct TableScatter {
  const T* updates;
  Indices indices;
  Lookup<Offset> lookup;
  Output<T> out;
  Partials<Sum<T>> partials;  // If there are several chunks, a whole output for each.
  Offset terms, terms_per_chunk, step, cut_size;
  Offsets<Offset, kOperands> cut_strides;
  uint32_t extent, rows;
  Divisor<uint32_t> bins, width, pieces, ranges, chunks;
  Indexer<Offset, kOperands> outer, term_offsets;
};

template <class T, class Offset, int kChannels, bool kWeighted>
__global__ void __launch_bounds__(kBlockThreads)
    scatter_in_table(const __grid_constant__ TableScatter<T, Offset> job) {
  using S = Sum<T>;
  using P = Partials<S>;
  // Blocks that read the same sectors run together.
  const auto [after_piece, piece] = job.pieces.divide(blockIdx.x);
  const auto [after_range, range] = job.ranges.divide(after_piece);
  const auto [outer, chunk] = job.chunks.divide(after_range);
  const Offset first = Offset{piece} * job.extent, first_row = Offset{range} * job.rows;
  auto origin = job.outer(outer);
  for (int i = 0; i < kOperands; ++i) origin.of[i] += first * job.cut_strides[i];
  // The last piece and the last range may be short.
  const uint32_t extent = lesser<Offset>(job.cut_size - first, job.extent);
  const uint32_t columns_end = extent * job.cut_strides[kOut], width = job.width.value();
  const uint32_t rows = lesser<Offset>(job.indices.range.size - first_row, job.rows);

  const auto load = [&](const Offset(&positions)[kTableSteps], Terms<S, kChannels>& terms) {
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
      for (int c = 0; c < kChannels; ++c)
        terms.values[s][c] = kWeighted ? scales[s] * S(values[s][c]) : S(values[s][c]);
    }
  };
  const Offset begin = chunk * job.terms_per_chunk;
  const S* table = sum_into_table<S, kChannels>(
      begin, lesser(begin + job.terms_per_chunk, job.terms), job.bins.value(), load);

  const bool is_whole = job.chunks.value() == 1;
  S* const partial = job.partials.row(chunk, chunk == 0 ? P::kBegun : P::kContinued);
  const Offset target = origin[kOut] + first_row * job.step;
  // A box that is cut outside the indexed axis goes on past its rows.
  const uint32_t count = greater(rows * width, columns_end);
  const auto sum_of = [&](uint32_t i) {
    const auto [channel, bin] = job.bins.divide(i);
    return table[kChannels == 1 ? i : bin * kChannels + channel];
  };
  write_table(count, job.out, is_whole ? nullptr : partial, sum_of, [&](uint32_t bin) {
    const auto [row, column] = job.width.divide(bin);
    return column < columns_end ? target + row * job.step + column : kOutside<Offset>;
  });
  if (!is_whole && target == 0 && threadIdx.x == 0) {
    job.partials.target(chunk, P::kBegun) = chunk == 0 ? 0 : P::kUnused;
    job.partials.target(chunk, P::kContinued) = chunk == 0 ? P::kUnused : 0;
  }
}

// Each chunk should have more terms than bins to write out, unless the GPU would stand idle.
int64_t chunks_wanted(int64_t boxes, int64_t terms, int64_t bins, int threads) {
  const int64_t most = terms / (2 * kTableSteps * threads);
  return lesser(most, greater(lesser(kMostTableBlocks / boxes, terms / bins),
                              device_limits().multiprocessors / boxes));
}

template <class T, class Offset, int kChannels, bool kWeighted>
cudaError_t run(const ScatterJob& job, const TableBoxes& box, Scratch scratch) {
  using S = Sum<T>;
  const int64_t ranges = ceil_div(job.out.shape[job.axis], box.rows), terms = box.terms.count();
  const int64_t boxes = box.outer.count() * box.pieces() * ranges;
  const int64_t table_bytes = round_up<int64_t>(box.bins * sizeof(S), kVectorBytes);
  const int threads = table_threads(table_bytes);
  const int64_t allowed =
      greater<int64_t>(lesser(chunks_wanted(boxes, terms, box.bins, threads),
                              Partials<S>::most_chunks(scratch, job.out_elements())),
                       1);
  const int64_t terms_per_chunk = round_up(ceil_div(terms, allowed), kTableSteps * threads);
  const int64_t chunks = ceil_div(terms, terms_per_chunk);

  TableScatter<T, Offset> scatter{
      .updates = reinterpret_cast<const T*>(job.updates.data),
      .indices = job.positions(),
      .lookup = {job, 1},
      .out = output_of<T>(job),
      .partials = Partials<S>::take(scratch, chunks > 1 ? chunks : 0, job.out_elements()),
      .terms = Offset(terms),
      .terms_per_chunk = Offset(terms_per_chunk),
      .step = Offset(job.step),
      .cut_size = Offset(box.cut.size),
      .extent = uint32_t(box.extent),
      .rows = uint32_t(box.rows),
      .bins = Divisor<uint32_t>(box.bins / kChannels),
      .width = Divisor<uint32_t>(box.width),
      .pieces = Divisor<uint32_t>(box.pieces()),
      .ranges = Divisor<uint32_t>(ranges),
      .chunks = Divisor<uint32_t>(chunks),
      .outer = Indexer<Offset, kOperands>(box.outer),
      .term_offsets = Indexer<Offset, kOperands>(box.terms)};
  std::ranges::copy(box.cut.strides, scatter.cut_strides.of);
  GPUOPS_TRY(launch(scatter_in_table<T, Offset, kChannels, kWeighted>,
                    {boxes * chunks, threads, table_bytes}, job.stream, scatter));
  if (chunks == 1) return cudaSuccess;
  const PartialsPlan plan{.groups = 1 << lane_bits_for(chunks / 8, kWarpSize), .spacing = chunks};
  return add_partials(scatter.partials, scatter.out, job.out_elements(), plan, job.stream);
}

}  // namespace

cudaError_t scatter_in_table(const ScatterJob& job, Scratch scratch) {
  int64_t terms = 1;
  for (const auto& axis : job.axes) terms *= axis.size;
  const bool is_huge =
      !fits_32_bits(std::max({terms, job.out_elements(), job.updates.bytes() / job.dtype.bytes}));
  return dispatch_summable(job.dtype, [&]<class T>(T) {
    const TableBoxes boxes(job, kMaxTableBytes / sizeof(Sum<T>),
                           is_huge || job.weighted ? 1 : kSharedChannels,
                           2 * device_limits().multiprocessors);
    if (!boxes.terms.fits() || !boxes.outer.fits() || (is_huge && job.weighted))
      return cudaErrorNotSupported;
    if (is_huge) return run<T, uint64_t, 1, false>(job, boxes, scratch);
    if (job.weighted) return run<T, uint32_t, 1, true>(job, boxes, scratch);
    return boxes.has_channels ? run<T, uint32_t, kSharedChannels, false>(job, boxes, scratch)
                              : run<T, uint32_t, 1, false>(job, boxes, scratch);
  });
}

}  // namespace gpuops
