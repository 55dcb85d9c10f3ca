#include "kernels/reduce/columns.cuh"
#include "kernels/reduce/reduce.h"

namespace gpuops::reduce {

cudaError_t reduce_truth(const Array& x, Truth truth, const Array& out, cudaStream_t stream) {
  if (x.bytes() == 0) return cudaMemsetAsync(out.data, truth.negate, out.bytes(), stream);
  const auto layout = Layout<1>::of(
      x.shape, [&](int axis) { return std::array{out.shape.broadcast_stride(axis)}; });
  if (!layout.fits()) return cudaErrorNotSupported;
  // Counting along the longest reduced axis leaves the fewest counts to meet in the output.
  int longest = -1;
  for (int i = 0; i < layout.rank(); ++i) {
    if (layout[i].strides[0] == 0 && (longest < 0 || layout[i].size > layout[longest].size))
      longest = i;
  }
  ReducedAxis axis{1, longest < 0 ? 1 : layout[longest].size, 1, {}};
  for (int i = 0; i < layout.rank(); ++i) {
    if (i == longest) continue;
    (i < longest ? axis.inner : axis.outer) *= layout[i].size;
    axis.results.add(layout[i]);
  }
  // The column kernel steps a few rows past the end.
  const int64_t reach = x.bytes() + columns::kUnroll * axis.inner * x.dtype.bytes;
  return dispatch_offset({reach, out.bytes()}, [&]<class Offset>() {
    const Tally<Offset> tally(out, truth.negate, axis);
    return dispatch_width(x.dtype.bytes, [&]<int kBytes>() {
      const bool is_short = columns::has_short_axis<kBytes>(axis, out);
      if (!is_short && (axis.inner == 1 || axis.size * axis.inner <= kMaxTiledMatrix))
        return count_hits(TrueElements<kBytes, Offset>{Source<Offset>(x), truth}, axis, tally,
                          stream);
      return dispatch_bool(axis.inner * kBytes % kVectorBytes == 0, [&]<bool kAligned>() {
        return is_short ? columns::count_short_axis<kBytes, kAligned>(x, truth, axis, tally, stream)
                        : columns::count_columns<kBytes, kAligned>(x, truth, axis, tally, stream);
      });
    });
  });
}

}  // namespace gpuops::reduce
