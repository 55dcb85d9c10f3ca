// For many narrow rows and a large output: groups the entries into buckets that each fit a table in
// shared memory, and sums each piece of a bucket there.
#include "core/status.h"
#include "kernels/scatter/buckets.cuh"
#include "kernels/scatter/table.cuh"

namespace gpuops {
namespace {

// A block takes a strip of kChannels columns.
template <class T, int kChannels>
__global__ void __launch_bounds__(kBlockThreads, sizeof(T) < 8 ? 3 : 2)
    sum_buckets(const __grid_constant__ Buckets buckets, Output<T> out, Partials<Sum<T>> partials,
                Divisor<uint32_t> strips) {
  using S = Sum<T>;
  const auto [number, strip] = strips.divide(blockIdx.x);
  const Piece piece = buckets.pieces[number];
  if (piece.bucket == Piece::kNone || (piece.begin == piece.end && out.accumulates)) return;
  const uint32_t bins = 1u << buckets.bin_bits, first_column = strip * kChannels;
  const uint32_t width = kChannels == 1 ? 1 : buckets.width.value();

  const auto load = [&](const uint32_t (&positions)[kTableSteps], Terms<S, kChannels>& terms) {
    uint32_t places[kTableSteps];
    buckets.locate(piece.bucket, positions, places);
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      terms.bins[s] = buckets.bin_at(places[s]);
      if constexpr (kChannels == 1) {
        const UnsignedOf<sizeof(T)> bits =
            reinterpret_cast<const Grouped<T>*>(buckets.values)[places[s]];
        terms.values[s][0] = S(bit_cast<T>(bits));
      } else {
        const T* const row = reinterpret_cast<const T*>(buckets.values) + places[s] * width;
        for (int c = 0; c < kChannels; ++c)
          terms.values[s][c] = S(row[lesser(first_column + c, width - 1)]);
      }
    }
  };
  const S* table = sum_into_table<S, kChannels>(piece.begin, piece.end, bins, load);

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

template <class T, int kChannels>
cudaError_t run(const ScatterJob& job, const RowLayout& layout, Scratch scratch) {
  using S = Sum<T>;
  Buckets buckets(job, layout, kMaxTableBytes / (kChannels * sizeof(S)));
  GPUOPS_TRY(group_entries(job, layout, buckets, scratch));
  buckets.segments = scratch.take<Segment>(int64_t{buckets.count()} * buckets.tiles.value());
  buckets.pieces = scratch.take<Piece>(kMostTableBlocks + buckets.count());

  const int64_t count = buckets.entries, bins = 1 << buckets.bin_bits,
                table_bytes = kChannels * bins * sizeof(S);
  const int threads = table_threads(table_bytes);
  const int64_t allowed =
      lesser(kMostTableBlocks, Partials<S>::most_chunks(scratch, bins * layout.width));
  if (allowed < 1) return kScratchTooSmall;
  // A bucket of the usual length is not worth cutting if it has few entries to a bin, or if such
  // buckets fill the GPU on their own.
  constexpr int kBusyThreads = 640;
  const int64_t filled = buckets.count() - buckets.parts,
                strips = ceil_div(layout.width, kChannels);
  const bool stays_whole =
      count / filled <= 2 * bins ||
      filled * strips * threads >= kBusyThreads * device_limits().multiprocessors;
  const int64_t usual = stays_whole ? count / filled * 3 / 2 : 0;
  const int64_t chunk_size =
      round_up(std::max({ceil_div(count, allowed), bins, usual}), kTableSteps * threads);
  const auto partials =
      Partials<S>::take(scratch, ceil_div(count, chunk_size), bins * layout.width);
  GPUOPS_TRY(cut_into_pieces(buckets, chunk_size, partials, job.stream));

  const auto out = output_of<T>(job);
  GPUOPS_TRY(launch(sum_buckets<T, kChannels>,
                    {(partials.chunks + buckets.count()) * strips, threads, table_bytes},
                    job.stream, buckets, out, partials, Divisor<uint32_t>(strips)));
  return add_partials(partials, out, job.out_elements(),
                      {.groups = 2, .part_size = buckets.part_rows * layout.width}, job.stream);
}

}  // namespace

cudaError_t scatter_partitioned(const ScatterJob& job, Scratch scratch) {
  const RowLayout layout(job);
  if (!layout.fits ||
      !fits_32_bits(greater(layout.entries.count() * layout.width, job.out_elements())))
    return cudaErrorNotSupported;
  // Updates that are broadcast along a part of each row leave batches, which only runs can sum.
  if (layout.batches.rank() > 0) return scatter_rows(job, scratch);
  return dispatch_summable(job.dtype, [&]<class T>(T) {
    return layout.width == 1 ? run<T, 1>(job, layout, scratch)
                             : run<T, kSharedChannels>(job, layout, scratch);
  });
}

}  // namespace gpuops
