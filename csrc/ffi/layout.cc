#include "kernels/layout/layout.h"

#include <optional>

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

using Integers = ffi::Span<const int64_t>;

// A view shaped like `viewed`, if it stays inside `whole`. Axes are counted from the last.
template <class StrideOf>
std::optional<Layout<1>> view_of(const Array& whole, int64_t offset, StrideOf stride_of,
                                 const Array& viewed) {
  if (!addressable({whole, viewed}) || whole.dtype != viewed.dtype) return {};
  const Shape shape = viewed.shape;
  __int128 lowest = offset, highest = offset;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    (stride_of(axis) < 0 ? lowest : highest) += __int128{stride_of(axis)} * (shape[axis] - 1);
  }
  if (shape.count() == 0 || lowest < 0 || highest >= whole.shape.count()) return {};
  return Layout<1>::of(shape, [&](int axis) { return std::array{stride_of(axis)}; });
}

template <class StrideOf>
ffi::Error copy_view(std::string_view name, const Array& x, int64_t offset, StrideOf stride_of,
                     const Array& out, cudaStream_t stream) {
  if (out.shape.count() == 0) return ffi::Error::Success();
  const auto view = view_of(x, offset, stride_of, out);
  return view ? to_error(name, strided_copy(x, *view, offset, out, stream)) : malformed_call(name);
}

// `strides` are those of the last axes, innermost first; the leading axes are a batch.
auto batched_strides(Integers strides, Shape whole) {
  return [=](size_t axis) { return axis < strides.size() ? strides[axis] : whole.stride(axis); };
}

ffi::Error handle_strided(cudaStream_t stream, Operands operands, Result result, Integers strides,
                          int64_t offset) {
  const Array x = operand(operands, 0);
  return copy_view("strided_copy", x, offset, batched_strides(strides, x.shape), to_array(*result),
                   stream);
}

ffi::Error handle_place(cudaStream_t stream, Operands operands, Result result, Integers strides,
                        int64_t offset) {
  const Array x = operand(operands, 0), out = to_array(*result);
  if (out.shape.count() == 0) return ffi::Error::Success();
  const auto view = view_of(out, offset, batched_strides(strides, out.shape), x);
  if (!view) return malformed_call("strided_copy");
  return to_error("strided_copy", strided_place(x, *view, offset, out, stream));
}

// `sources` names the axis of x for each of the last axes, innermost first; the leading axes stay.
ffi::Error handle_transpose(cudaStream_t stream, Operands operands, Result result,
                            Integers sources) {
  const Array x = operand(operands, 0);
  if (std::ranges::any_of(sources,
                          [&](int64_t axis) { return axis < 0 || axis >= x.shape.rank(); }))
    return malformed_call("transpose");
  const auto stride_of = [&](size_t axis) {
    return x.shape.stride(axis < sources.size() ? sources[axis] : axis);
  };
  return copy_view("transpose", x, 0, stride_of, to_array(*result), stream);
}

// The parts are the last `count` operands.
ffi::Error handle_concatenate(cudaStream_t stream, Operands operands, Result result, int64_t axis,
                              int64_t count) {
  const Array out = to_array(*result);
  if (!addressable({out}) || axis < 0 || axis >= out.shape.rank() || count > kMaxConcatenated)
    return malformed_call("concatenate");
  if (out.bytes() == 0) return ffi::Error::Success();
  const int64_t step_bytes = out.shape.stride(axis) * out.dtype.bytes;
  Concatenated joined{.rows = out.shape.leading(axis + 1).count()};
  int64_t size = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Array part = operand(operands, int64_t(operands.size()) - count + i);
    const int64_t rows = part.shape.leading(axis + 1).count();
    const bool repeats = rows != joined.rows;
    if (repeats && joined.period == 0) joined.period = rows;
    if (!addressable({part}) || part.bytes() != rows * part.shape[axis] * step_bytes || rows == 0 ||
        (repeats && rows != joined.period))
      return malformed_call("concatenate");
    if (part.bytes() > 0) joined.parts.push_back({part.data, part.bytes() / rows, repeats});
    size += part.shape[axis];
  }
  if (size != out.shape[axis] || joined.period > joined.rows) return malformed_call("concatenate");
  return to_error("concatenate", concatenate(joined, out, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(StridedCopy, handle_strided,
                              bind_call().Attr<Integers>("strides").Attr<int64_t>("offset"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(StridedPlace, handle_place,
                              bind_call().Attr<Integers>("strides").Attr<int64_t>("offset"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Transpose, handle_transpose, bind_call().Attr<Integers>("sources"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Concatenate, handle_concatenate,
                              bind_call().Attr<int64_t>("axis").Attr<int64_t>("count"),
                              {kCapturable});

}  // namespace gpuops
