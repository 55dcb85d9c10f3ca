#include "kernels/layout/layout.h"

#include <vector>

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

using Integers = ffi::Span<const int64_t>;

// Copies the view if it stays inside `x`. Axes are counted from the last.
template <class StrideOf>
ffi::Error copy_view(std::string_view name, const Array& x, int64_t offset, StrideOf stride_of,
                     const Array& out, cudaStream_t stream) {
  if (!addressable({x, out}) || x.dtype != out.dtype) return malformed_call(name);
  if (out.bytes() == 0) return ffi::Error::Success();
  __int128 lowest = offset, highest = offset;
  for (int axis = 0; axis < out.shape.rank(); ++axis) {
    (stride_of(axis) < 0 ? lowest : highest) += __int128{stride_of(axis)} * (out.shape[axis] - 1);
  }
  if (lowest < 0 || highest >= x.shape.count()) return malformed_call(name);
  const auto view = Layout<1>::of(out.shape, [&](int axis) { return std::array{stride_of(axis)}; });
  return to_error(name, strided_copy(x, view, offset, out, stream));
}

// `strides` are those of the last axes, innermost first; the leading axes are a batch.
ffi::Error handle_strided(cudaStream_t stream, Operands operands, Result result, Integers strides,
                          int64_t offset) {
  const Array x = operand(operands, 0);
  const auto stride_of = [&](size_t axis) {
    return axis < strides.size() ? strides[axis] : x.shape.stride(axis);
  };
  return copy_view("strided_copy", x, offset, stride_of, to_array(*result), stream);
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

ffi::Error handle_concatenate(cudaStream_t stream, Operands operands, Result result, int64_t axis) {
  const Array out = to_array(*result);
  if (!addressable({out}) || axis < 0 || axis >= out.shape.rank() ||
      operands.size() > kMaxConcatenated)
    return malformed_call("concatenate");
  if (out.bytes() == 0) return ffi::Error::Success();
  std::vector<Array> parts;
  int64_t size = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Array part = operand(operands, i);
    if (!addressable({part}) || part.bytes() != out.bytes() / out.shape[axis] * part.shape[axis])
      return malformed_call("concatenate");
    if (part.bytes() > 0) parts.push_back(part);
    size += part.shape[axis];
  }
  if (size != out.shape[axis]) return malformed_call("concatenate");
  return to_error("concatenate", concatenate(parts, axis, out, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(StridedCopy, handle_strided,
                              bind_call().Attr<Integers>("strides").Attr<int64_t>("offset"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Transpose, handle_transpose, bind_call().Attr<Integers>("sources"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Concatenate, handle_concatenate, bind_call().Attr<int64_t>("axis"),
                              {kCapturable});

}  // namespace gpuops
