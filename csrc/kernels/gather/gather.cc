#include "kernels/gather/gather.h"

#include "kernels/gather/strategies.h"

namespace gpuops::gather {

cudaError_t gather(const Array& data, const Array& indices, const Array& out, int axis, Mode mode,
                   Pack<kVectorBytes> fill, cudaStream_t stream) {
  const int64_t width = data.dtype.bytes;
  const auto elements = Layout<2>::of(out.shape, [&](int a) {
    return std::array{a == axis ? 0 : data.shape.broadcast_stride(a) * width,
                      indices.shape.broadcast_stride(a)};
  });
  if (!elements.fits()) return cudaErrorNotSupported;
  const bool has_rows = elements[0].strides == std::array<int64_t, 2>{width, 0};
  const GatherJob job{.data = data,
                      .index_array = indices,
                      .out = out,
                      .indices = Indices(indices, data.shape[axis], mode),
                      .items = has_rows ? elements.outer() : elements,
                      .item_bytes = has_rows ? elements[0].size * width : width,
                      .step_bytes = data.shape.stride(axis) * width,
                      .fill = fill,
                      .stream = stream};
  // Most vectors of short misaligned rows span two of them, and whole words are then cheaper.
  const int alignment = alignment_of(job.item_bytes);
  const bool prefers_words = alignment >= 4 && alignment < kVectorBytes && job.item_bytes < 256;
  if (job.item_bytes >= kVectorBytes && !prefers_words) return gather_rows(job);
  return suits_staging(job) ? gather_staged(job) : gather_units(job);
}

}  // namespace gpuops::gather
