// The partition strategy, for many narrow rows and a large output. It groups the entries into
// buckets that each fit a table in shared memory, and reduces each piece of a bucket there.
#include "core/status.h"
#include "kernels/scatter/buckets.cuh"
#include "kernels/scatter/table.cuh"

namespace gpuops::scatter {
namespace {

// A block takes a strip of kChannels columns.
template <class Reduce, int kChannels>
__global__ void __launch_bounds__(kBlockThreads, sizeof(typename Reduce::Total) < 8 ? 3 : 2)
    reduce_buckets(const __grid_constant__ Buckets buckets, Output<Reduce> out,
                   Partials<typename Reduce::Total> partials, Divisor<uint32_t> strips) {
  using T = typename Reduce::Term;
  using S = typename Reduce::Total;
  const auto [number, strip] = strips.divide(blockIdx.x);
  const Piece piece = buckets.pieces[number];
  if (piece.bucket == Piece::kNone || (piece.begin == piece.end && out.has_operand)) return;
  const uint32_t bins = 1u << buckets.bin_bits, first_column = strip * kChannels;
  const uint32_t width = kChannels == 1 ? 1 : buckets.width.value();

  const auto load = [&](const uint32_t (&positions)[kTableSteps], Terms<Reduce, kChannels>& terms) {
    uint32_t places[kTableSteps];
    buckets.locate(piece.bucket, positions, places);
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      terms.bins[s] = buckets.bin_at(places[s]);
      if constexpr (kChannels == 1) {
        const UnsignedOf<sizeof(T)> bits =
            reinterpret_cast<const Grouped<T>*>(buckets.values)[places[s]];
        terms.values[s][0] = out.reduction.lift(bit_cast<T>(bits));
      } else {
        const T* const row = reinterpret_cast<const T*>(buckets.values) + places[s] * width;
        for (int c = 0; c < kChannels; ++c)
          terms.values[s][c] = out.reduction.lift(row[min(first_column + c, width - 1)]);
      }
    }
  };
  const S* table = reduce_into_table<Reduce, kChannels>(piece.begin, piece.end, bins, load);

  const auto rows = buckets.rows_of(piece.bucket);
  out = out.from(rows.first * width);
  write_table(
      rows.count * kChannels, out, piece.slot == Piece::kNone ? nullptr : partials.row(piece.slot),
      [&](uint32_t i) { return table[i]; },
      [&](uint32_t i) {
        const uint32_t column = first_column + i % kChannels;
        return column < width ? i / kChannels * width + column : kOutside<uint32_t>;
      });
}

template <class Reduce, int kChannels>
cudaError_t launch_partition(const Job& job, Reduce reduction, const RowLayout& layout,
                             Scratch scratch) {
  using S = typename Reduce::Total;
  Buckets buckets(job, layout);
  buckets.take_from(scratch, job.dtype.bytes);
  if (!scratch.fits()) return kScratchTooSmall;
  GPUOPS_TRY(group_entries(job, layout, buckets, scratch));

  const int64_t count = buckets.entries, bins = 1 << buckets.bin_bits,
                table_bytes = kChannels * bins * sizeof(S);
  const int threads = table_threads(table_bytes);
  const int64_t allowed =
      min(kMostTableBlocks, Partials<S>::most_chunks(scratch, bins * layout.width));
  if (allowed < 1) return kScratchTooSmall;
  // A bucket of the usual length is not worth cutting if it has few entries to a bin, or if such
  // buckets fill the GPU on their own.
  constexpr int kBusyThreads = 640;
  const int64_t filled = buckets.count() - buckets.parts,
                strips = ceil_div(layout.width, kChannels);
  const bool stays_whole = count / filled <= 2 * bins ||
                           filled * strips * threads >= kBusyThreads * kNominalMultiprocessors;
  const int64_t usual = stays_whole ? count / filled * 3 / 2 : 0;
  const int64_t chunk_size =
      round_up(std::max({ceil_div(count, allowed), bins, usual}), kTableSteps * threads);
  const auto partials =
      Partials<S>::take(scratch, ceil_div(count, chunk_size), bins * layout.width);
  GPUOPS_TRY(cut_into_pieces(buckets, chunk_size, partials, job.stream));

  const Output<Reduce> out(job, reduction);
  GPUOPS_TRY(launch(reduce_buckets<Reduce, kChannels>,
                    {(partials.chunks + buckets.count()) * strips, threads, table_bytes},
                    job.stream, buckets, out, partials, Divisor<uint32_t>(strips)));
  return combine_partials(partials, out, job.outputs(),
                          {.groups = 2, .part_size = buckets.part_rows * layout.width}, job.stream);
}

}  // namespace

cudaError_t reduce_partitioned(const Job& job, Scratch scratch) {
  const RowLayout layout(job);
  return dispatch_reduction(job, [&]<class Reduce>(Reduce reduction) {
    return BucketLayout::channels(layout.width) == 1
               ? launch_partition<Reduce, 1>(job, reduction, layout, scratch)
               : launch_partition<Reduce, kSharedChannels>(job, reduction, layout, scratch);
  });
}

}  // namespace gpuops::scatter
