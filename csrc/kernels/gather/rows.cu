#include "core/copy_rows.cuh"
#include "kernels/gather/strategies.h"

namespace gpuops::gather {
namespace {

template <class Offset>
struct IndexedRows {
  Indices indices;
  Offset row_bytes, step_bytes;
  Indexer<Offset, 2> items;

  template <int N>
  __device__ void locate(const Offset (&rows)[N], RowSource<Offset> (&sources)[N]) const {
    Offsets<Offset, 2> at[N];
    items(rows, at);
    Offset index_at[N], positions[N];
#pragma unroll
    for (int i = 0; i < N; ++i) index_at[i] = at[i][GatherJob::kIndex];
    indices.positions(index_at, positions);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      sources[i].origin = at[i][GatherJob::kData] + positions[i] * step_bytes;
      sources[i].begin = 0;
      sources[i].end = positions[i] == kOutside<Offset> ? 0 : row_bytes;
    }
  }
};

}  // namespace

cudaError_t gather_rows(const GatherJob& job) {
  return job.with_offset([&]<class Offset>() {
    const IndexedRows<Offset> rows{job.indices, Offset(job.item_bytes), Offset(job.step_bytes),
                                   Indexer<Offset, 2>(job.items)};
    const RowCopy<Offset> copy(job.data, job.out, job.item_bytes, job.fill);
    return dispatch_bool(job.item_bytes % kVectorBytes == 0, [&]<bool kAligned>() {
      return copy_rows<kAligned>(rows, copy, job.stream);
    });
  });
}

}  // namespace gpuops::gather
