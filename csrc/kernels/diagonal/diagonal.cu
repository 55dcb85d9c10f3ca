#include "kernels/diagonal/diagonal.h"

#include "core/copy_rows.cuh"
#include "core/indices.h"
#include "core/layout.h"

namespace gpuops::diagonal {
namespace {

// kOneOffset is the usual case: a single offset, and so no broadcast of x.
template <class Offset, bool kOneOffset>
struct ShearedRows {
  using Signed = std::make_signed_t<Offset>;

  Integers offsets;
  Divisor<Offset> rows_per_matrix;
  Indexer<Offset, 2> matrices;  // To the first row in x, and to the offset.
  Signed in_width, out_width;
  Signed lowest_offset, highest_offset;  // Beyond these every row is zeros.
  Signed direction;
  Offset element_bytes;
  Signed the_offset = 0;

  __device__ Signed bounded(int64_t offset) const {
    if (offset < 0 && !offsets.is_signed()) return highest_offset;
    return clamp<int64_t>(offset, lowest_offset, highest_offset);
  }

  __device__ void prepare() {
    if (kOneOffset) the_offset = bounded(offsets[0u]);
  }

  template <int N>
  __device__ void locate(const Offset (&rows)[N], RowSource<Offset> (&sources)[N]) const {
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const auto [matrix, i] = rows_per_matrix.divide(rows[n]);
      Offset in_row = rows[n];
      Signed offset = the_offset;
      if constexpr (!kOneOffset) {
        const auto at = matrices(matrix);
        in_row = at[0] + i;
        offset = bounded(offsets[at[1]]);
      }
      const Signed shift = direction * (offset - Signed(i));
      sources[n] = {(in_row * in_width + shift) * element_bytes,
                    max<Signed>(-shift, 0) * element_bytes,
                    min(in_width - shift, out_width) * element_bytes};
    }
  }
};

}  // namespace

cudaError_t shear_rows(Shear shear, const Array& x, const Array& offsets, const Array& out,
                       cudaStream_t stream) {
  const int64_t rows = out.shape[1], in_width = x.shape[0], out_width = out.shape[0];
  const bool gathers = shear == Shear::kGather;
  const Shape x_batch = x.shape.leading(2), offset_batch = offsets.shape.leading(2);
  const auto layout = Layout<2>::of(out.shape.leading(2), [&](int axis) {
    return std::array{x_batch.broadcast_stride(axis) * rows, offset_batch.broadcast_stride(axis)};
  });
  if (!layout.fits()) return cudaErrorNotSupported;
  const int64_t lowest = -(gathers ? out_width : in_width);
  const int64_t highest = rows + (gathers ? in_width : out_width);
  const bool one_offset = offsets.shape.count() == 1 && x_batch.count() == layout.count();
  const int64_t reach = 2 * (highest - lowest) * out.dtype.bytes;

  return dispatch_offset({x.bytes(), out.bytes(), reach}, [&]<class Offset>() {
    return dispatch_bool(one_offset, [&]<bool kOneOffset>() {
      using Signed = std::make_signed_t<Offset>;
      const ShearedRows<Offset, kOneOffset> sheared{.offsets = Integers(offsets),
                                                    .rows_per_matrix = Divisor<Offset>(rows),
                                                    .matrices = Indexer<Offset, 2>(layout),
                                                    .in_width = Signed(in_width),
                                                    .out_width = Signed(out_width),
                                                    .lowest_offset = Signed(lowest),
                                                    .highest_offset = Signed(highest),
                                                    .direction = gathers ? 1 : -1,
                                                    .element_bytes = Offset(out.dtype.bytes)};
      const RowCopy<Offset> copy(x, out, out_width * out.dtype.bytes, {});
      if constexpr (kOneOffset) {
        if (out_width * out.dtype.bytes < kVectorBytes && out.dtype.bytes <= 4 && out_width < 8) {
          return dispatch_width<4>(out.dtype.bytes, [&]<int kBytes>() {
            return copy_short_rows<kBytes>(sheared, copy, stream);
          });
        }
      }
      return copy_rows</*kAligned=*/false>(sheared, copy, stream);
    });
  });
}

}  // namespace gpuops::diagonal
