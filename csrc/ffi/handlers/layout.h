#pragma once

#include "ffi/call.h"
#include "kernels/layout/layout.h"

namespace gpuops::layout {

// The view of `whole` that is shaped like `viewed`. Axes are counted from the last.
template <class StrideOf>
Layout<1> checked_view(Call& call, const Buffer& whole, int64_t offset, StrideOf stride_of,
                       const Buffer& viewed) {
  const Shape shape = viewed.shape;
  __int128 lowest = offset, highest = offset;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    (stride_of(axis) < 0 ? lowest : highest) += __int128{stride_of(axis)} * (shape[axis] - 1);
  }
  call.check_dtype(viewed, whole.dtype);
  call.check(shape.count() > 0 && lowest >= 0 && highest < whole.shape.count(), whole,
             "does not contain the view");
  if (call.has_failed()) return {};
  return Layout<1>::of(shape, [&](int axis) { return std::array{stride_of(axis)}; });
}

// The attribute has the strides of the last axes, innermost first. The leading axes are a batch.
inline auto batched_strides(Call& call, Shape whole) {
  return [whole, strides = call.attribute<IntegersAttribute>("strides")](size_t axis) {
    return axis < strides.size() ? strides[axis] : whole.stride(axis);
  };
}

inline ffi::Error handle_strided_copy(Call& call, In<"x"> x, Out<"out"> out) {
  const int64_t offset = call.attribute<int64_t>("offset");
  const Layout<1> view = checked_view(call, x, offset, batched_strides(call, x.shape), out);
  return call.launch(
      [&](cudaStream_t stream) { return strided_copy(x, view, offset, out, stream); });
}

inline ffi::Error handle_strided_place(Call& call, In<"x"> x, Out<"out"> out) {
  const int64_t offset = call.attribute<int64_t>("offset");
  const Layout<1> view = checked_view(call, out, offset, batched_strides(call, out.shape), x);
  return call.launch(
      [&](cudaStream_t stream) { return strided_place(x, view, offset, out, stream); });
}

// `sources` names the axis of x for each of the last axes, innermost first. The leading axes stay.
inline ffi::Error handle_transpose(Call& call, In<"x"> x, Out<"out"> out) {
  const auto sources = call.attribute<IntegersAttribute>("sources");
  const auto is_axis = [&](int64_t axis) { return 0 <= axis && axis < x.shape.rank(); };
  call.check_attribute(std::ranges::all_of(sources, is_axis), "sources", "is out of range");
  if (call.has_failed()) return call.failure();
  const auto stride_of = [&](size_t axis) {
    return x.shape.stride(axis < sources.size() ? sources[axis] : axis);
  };
  const Layout<1> view = checked_view(call, x, 0, stride_of, out);
  return call.launch([&](cudaStream_t stream) { return strided_copy(x, view, 0, out, stream); });
}

// The parts are the last `count` operands.
inline ffi::Error handle_concatenate(Call& call, Out<"out"> out) {
  const int64_t axis = call.attribute<int64_t>("axis"), count = call.attribute<int64_t>("count");
  call.check_attribute(0 <= axis && axis < out.shape.rank(), "axis", "is out of range");
  call.check_attribute(0 < count && count <= kMaxConcatenated, "count", "is out of range");
  if (call.has_failed()) return call.failure();
  const int64_t step_bytes = out.shape.stride(axis) * out.dtype.bytes;
  Concatenated joined{.rows = out.shape.leading(axis + 1).count()};
  int64_t size = 0;
  for (int i = -count; i < 0; ++i) {
    const Buffer part = call.operand(i, "part");
    const int64_t rows = part.shape.leading(axis + 1).count();
    const bool repeats = rows != joined.rows;
    if (repeats && joined.period == 0) joined.period = rows;
    call.check(part.bytes() == rows * part.shape[axis] * step_bytes, part,
               "differs from the result inside the axis");
    call.check(0 < rows && rows <= joined.rows && (!repeats || rows == joined.period), part,
               "has the wrong number of rows");
    if (part.bytes() > 0) joined.parts.push_back({part.data, part.bytes() / rows, repeats});
    size += part.shape[axis];
  }
  call.check(size == out.shape[axis], out, "is not as long as its parts together");
  return call.launch([&](cudaStream_t stream) { return concatenate(joined, out, stream); });
}

}  // namespace gpuops::layout
