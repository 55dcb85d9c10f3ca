// The sort and presorted strategies: bring equal keys together, clear the rows that no key names,
// and reduce each run.
#include "kernels/scatter/runs.cuh"

#include "core/status.h"
#include "kernels/scatter/sort.cuh"
#include "kernels/scatter/update_terms.cuh"

namespace gpuops::scatter {
namespace {

template <class Offset>
cudaError_t sort_and_clear(const Job& job, const RowLayout& layout, bool sorts,
                           Entries<Offset>& entries, Scratch& scratch) {
  const int64_t row_bytes = layout.width * job.dtype.bytes;
  const bool clears = !job.has_operand() && job.order != Order::kAllZero;
  const bool searches = clears && (sorts || entries.sorted.keys) && layout.batches.rank() == 0 &&
                        is_worth_searching(job.out.bytes(), row_bytes, entries.count);
  if (sorts) {
    uint64_t key_count = job.axis_size() * entries.rows_per_position;
    for (int axis = 0; axis < layout.entries.rank(); ++axis)
      key_count += (layout.entries[axis].size - 1) * layout.entries[axis].strides[kOut];
    Sort<Offset, Offset> sort{
        .entries = entries, .begin_bit = 0, .end_bit = key_bits<Offset>(key_count)};
    if (clears && !searches) sort.cleared = job.cleared();
    const SortSpace space(scratch, entries.count, sizeof(Offset), sizeof(Offset));
    GPUOPS_TRY(sort_entries(sort, entries.sorted, space, job.stream));
  }
  if (searches)
    return clear_unnamed(job.cleared(), row_bytes, entries.sorted.keys, entries.count, job.stream);
  return clears && !sorts ? job.clear_output() : cudaSuccess;
}

template <class Reduce, class Offset, Columns kColumns>
cudaError_t reduce_updates(const Job& job, Reduce reduction, const RowLayout& layout, bool sorts,
                           Scratch scratch) {
  Entries<Offset> entries(job, layout);
  GPUOPS_TRY(sort_and_clear(job, layout, sorts, entries, scratch));
  const RunSizes sizes{.entries = int64_t(entries.count),
                       .batches = layout.batches.count(),
                       .width = layout.width,
                       .outputs = job.outputs(),
                       .strips = {layout.width, columns_per_lane<typename Reduce::Term>(kColumns)}};
  return dispatch_weighted<Reduce>(job, [&]<bool kWeighted>() {
    const UpdateTerms<Reduce, Offset, kColumns, kWeighted> terms{
        {job, layout}, {job, reduction}, entries, Indexer<uint64_t, 2>(layout.batches)};
    return launch_runs(terms, sizes, scratch, job.stream);
  });
}

}  // namespace

cudaError_t reduce_runs(const Job& job, bool sorts, Scratch scratch) {
  const RowLayout layout(job);
  return dispatch_reduction(job, [&]<class Reduce>(Reduce reduction) {
    // Billions of rows are rare, so they get only the most general variant.
    auto* const launch_variant =
        !layout.has_32_bit_rows               ? reduce_updates<Reduce, uint64_t, Columns::kStrided>
        : layout.has_vectors(job.dtype.bytes) ? reduce_updates<Reduce, uint32_t, Columns::kVector>
        : layout.width == 1                   ? reduce_updates<Reduce, uint32_t, Columns::kSingle>
                                              : reduce_updates<Reduce, uint32_t, Columns::kStrided>;
    return launch_variant(job, reduction, layout, sorts, scratch);
  });
}

}  // namespace gpuops::scatter
