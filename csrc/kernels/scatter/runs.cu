// The sort and presorted strategies: bring equal keys together, clear the rows that no key names,
// and reduce each run.
#include "kernels/scatter/runs.cuh"

#include "core/status.h"
#include "kernels/scatter/order.h"

namespace gpuops::scatter {
namespace {

inline int tuned(const char* name, int usual) {
  const char* s = getenv(name);
  return s ? atoi(s) : usual;
}

template <class Reduce, class Offset, Columns kColumns>
cudaError_t launch_runs(const Job& job, Reduce reduction, const RowLayout& layout, bool sorts,
                        Scratch scratch) {
  using Total = typename Reduce::Total;
  constexpr int kUnroll = kRowsInFlight<Offset, kColumns>;
  Entries<Offset> entries(job, layout);
  if (sorts) {
    GPUOPS_TRY(sort_and_clear(job, layout, entries, scratch));
  } else if (!job.has_operand() && job.order != Order::kAllZero) {
    GPUOPS_TRY(job.clear_output());
  }

  const Strips strips(layout.width, columns_per_lane<typename Reduce::Term>(kColumns));
  const int64_t groups = strips.groups(), count = entries.count, batches = layout.batches.count();
  // A few waves of blocks, and so a bounded number of partial rows. With just one, a GPU that has
  // fewer multiprocessors than the nominal one would spend long on a nearly empty second.
  const int64_t kBlocks = tuned("WAVES", 2) * kRunBlocksPerMultiprocessor * kNominalMultiprocessors;
  const int64_t wanted = max<int64_t>(kBlocks / (strips.count * batches), 1);
  const int64_t allowed =
      clamp<int64_t>(Partials<Total>::most_chunks(scratch, layout.width) / batches, 1, wanted);
  const int64_t step = kUnroll * groups;
  const int64_t per_chunk = max(round_up(ceil_div(count, allowed), step), 4 * step);
  const int64_t chunks = ceil_div(count, per_chunk);
  const int64_t tiles = ceil_div(per_chunk, kTileEntries<Offset, kColumns>);
  const bool has_partials = chunks > 1;

  const RunJob<Reduce, Offset> runs{
      .rows = {job, layout},
      .out = {job, reduction},
      .partials = Partials<Total>::take(scratch, has_partials ? batches * chunks : 0, layout.width),
      .lane_bits = uint32_t(strips.lane_bits),
      .entries_per_group = uint32_t(round_up(ceil_div(per_chunk, tiles * groups), kUnroll)),
      .entries_per_chunk = Offset(per_chunk),
      .strips = Divisor<uint32_t>(strips.count),
      .chunks = Divisor<uint32_t>(chunks),
      .entries = entries,
      .batches = Indexer<uint64_t, 2>(layout.batches)};
  GPUOPS_TRY(dispatch_weighted<Reduce>(job, [&]<bool kWeighted>() {
    return launch(reduce_runs_of_chunk<Reduce, Offset, kColumns, kWeighted>,
                  {batches * chunks * strips.count}, job.stream, runs);
  }));
  if (!has_partials) return cudaSuccess;
  return combine_partials(runs.partials, runs.out, job.outputs(), {.groups = 8}, job.stream);
}

}  // namespace

cudaError_t reduce_runs(const Job& job, bool sorts, Scratch scratch) {
  const RowLayout layout(job);
  return dispatch_reduction(job, [&]<class Reduce>(Reduce reduction) {
    // Billions of rows are rare, so they get only the most general variant.
    auto* const launch_variant =
        !layout.has_32_bit_rows               ? launch_runs<Reduce, uint64_t, Columns::kStrided>
        : layout.has_vectors(job.dtype.bytes) ? launch_runs<Reduce, uint32_t, Columns::kVector>
        : layout.width == 1                   ? launch_runs<Reduce, uint32_t, Columns::kSingle>
                                              : launch_runs<Reduce, uint32_t, Columns::kStrided>;
    return launch_variant(job, reduction, layout, sorts, scratch);
  });
}

}  // namespace gpuops::scatter
