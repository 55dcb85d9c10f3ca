#include "core/copy_rows.cuh"
#include "core/dispatch.h"
#include "kernels/layout/layout.h"
#include "kernels/layout/tiles.h"

namespace gpuops::layout {
namespace {

// Shorter rows would be read a fraction of a DRAM access at a time.
constexpr int kMinRowBytes = 2 * kSectorBytes;

template <class Offset>
struct StridedRows {
  Offset offset, row_bytes;
  Indexer<Offset, 1> origins;

  template <int N>
  __device__ void locate(const Offset (&rows)[N], RowSource<Offset> (&sources)[N]) const {
    Offsets<Offset, 1> at[N];
    origins(rows, at);
    for (int i = 0; i < N; ++i) sources[i] = {offset + at[i][0], 0, row_bytes};
  }
};

}  // namespace

cudaError_t strided_copy(const Array& x, const Layout<1>& view, int64_t offset, const Array& out,
                         cudaStream_t stream) {
  if (!view.fits()) return cudaErrorNotSupported;
  const int64_t width = x.dtype.bytes, start = offset * width;
  const bool has_rows = view[0].strides[0] == 1;
  const int64_t row_bytes = has_rows ? view[0].size * width : width;
  Layout<1> rows;
  int64_t alignments = row_bytes | start;
  for (int axis = has_rows; axis < view.rank(); ++axis) {
    rows.add({view[axis].size, {view[axis].strides[0] * width}});
    alignments |= view[axis].strides[0] * width;
  }
  // An item of several units is one more axis of a tile, for which the highest rank has no room.
  const bool fits_tile = rows.rank() + (has_rows || width == kVectorBytes) <= kMaxRank;
  if (row_bytes < kMinRowBytes && rows.rank() > 0 && fits_tile)
    return copy_tiles(x, rows, row_bytes, start, out, stream);
  return dispatch_offset({x.bytes(), out.bytes()}, [&]<class Offset>() {
    const StridedRows<Offset> strided{Offset(start), Offset(row_bytes), Indexer<Offset, 1>(rows)};
    return dispatch_bool(alignment_of(alignments) == kVectorBytes, [&]<bool kAligned>() {
      return copy_rows<kAligned>(strided, RowCopy<Offset>(x, out, row_bytes, {}), stream);
    });
  });
}

}  // namespace gpuops::layout
