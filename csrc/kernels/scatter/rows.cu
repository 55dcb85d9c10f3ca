// A scatter of rows: brings equal keys together, sums each run, and zeroes the rows left unnamed.
#include "core/status.h"
#include "kernels/scatter/order.h"
#include "kernels/scatter/short_runs.h"
#include "kernels/scatter/sum_runs.cuh"

namespace gpuops {
namespace {

template <class T, class Offset, Columns kColumns>
cudaError_t sum_rows(const ScatterJob& job, const RowLayout& layout, Scratch scratch) {
  using S = Sum<T>;
  constexpr int kPerLane = columns_per_lane<T>(kColumns), kUnroll = kRowsInFlight<Offset, kColumns>;
  Entries<Offset> entries(job, layout);
  GPUOPS_TRY(put_in_order(job, layout, entries, scratch));

  const Strips strips(layout.width, kPerLane);
  const int64_t groups = strips.groups(), count = entries.count, batches = layout.batches.count();
  // One wave of blocks, and so a bounded number of partial rows.
  const int64_t wanted = greater<int64_t>(
      kRunBlocksPerMultiprocessor * device_limits().multiprocessors / (strips.count * batches), 1);
  const int64_t step = kUnroll * groups;
  const int64_t allowed =
      clamp<int64_t>(Partials<S>::most_chunks(scratch, layout.width) / batches, 1, wanted);
  const int64_t per_chunk = greater(round_up(ceil_div(count, allowed), step), 4 * step);
  const int64_t chunks = ceil_div(count, per_chunk),
                tiles = ceil_div(per_chunk, kTileEntries<Offset, kColumns>);
  const int64_t stretch = round_up(ceil_div(per_chunk, tiles * groups), kUnroll);
  const bool has_partials = chunks > 1;

  const RunSum<T, Offset> sum{
      .rows = {job, layout},
      .out = output_of<T>(job),
      .partials = Partials<S>::take(scratch, has_partials ? batches * chunks : 0, layout.width),
      .lane_bits = uint32_t(strips.lane_bits),
      .entries_per_group = uint32_t(stretch),
      .entries_per_chunk = Offset(per_chunk),
      .strips = Divisor<uint32_t>(strips.count),
      .chunks = Divisor<uint32_t>(chunks),
      .entries = entries,
      .batches = Indexer<uint64_t, 2>(layout.batches)};
  GPUOPS_TRY(dispatch_bool(job.weighted.has_value(), [&]<bool kWeighted>() {
    return launch(sum_runs_detail::sum_runs<T, Offset, kColumns, kWeighted>,
                  {batches * chunks * strips.count}, job.stream, sum);
  }));
  return !has_partials
             ? cudaSuccess
             : add_partials(sum.partials, sum.out, job.out_elements(), {.groups = 8}, job.stream);
}

template <class T>
cudaError_t scatter_rows_of(const ScatterJob& job, Scratch scratch) {
  const RowLayout layout(job);
  if (!layout.fits) return cudaErrorNotSupported;
  const int64_t update_rows = job.updates.bytes() / sizeof(T) / layout.update_row_size();
  const int64_t most_rows =
      std::max({layout.entries.count(), job.out_elements() / layout.width, update_rows});
  // Billions of rows are rare enough for the most general variant.
  if (!fits_32_bits(most_rows))
    return sum_rows<T, uint64_t, Columns::kStrided>(job, layout, scratch);
  if (has_short_bags(job, layout)) return sum_bags(job, layout);
  if (has_few_entries(job, layout)) return sum_few_entries(job, layout);
  if (layout.has_vectors(sizeof(T)))
    return sum_rows<T, uint32_t, Columns::kVector>(job, layout, scratch);
  return layout.width == 1 ? sum_rows<T, uint32_t, Columns::kSingle>(job, layout, scratch)
                           : sum_rows<T, uint32_t, Columns::kStrided>(job, layout, scratch);
}

}  // namespace

cudaError_t scatter_rows(const ScatterJob& job, Scratch scratch) {
  return dispatch_summable(job.dtype, [&]<class T>(T) { return scatter_rows_of<T>(job, scratch); });
}

}  // namespace gpuops
