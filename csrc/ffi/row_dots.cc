#include "kernels/row_dots.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

ffi::Error handle(cudaStream_t stream, Operands operands, Result result, PatternAttribute fill) {
  const auto arrays = last_operands<4>(operands);
  const Array &a = arrays[0], &b = arrays[1], &a_rows = arrays[2], &b_rows = arrays[3];
  const Array out = to_array(*result);
  const auto is_matrices = [&](const Array& x) {
    return x.dtype == a.dtype && x.shape[0] == a.shape[0] &&
           x.shape.leading(2).broadcasts_to(out.shape.leading(2));
  };
  const auto is_rows = [&](const Array& x) {
    return x.dtype.kind == Kind::kSigned && x.shape.broadcasts_to(out.shape);
  };
  if (!addressable({a, b, a_rows, b_rows, out}) || !a.dtype.is_float() ||
      out.dtype != DType{Kind::kFloat, greater(a.dtype.bytes, 4)} || !is_matrices(a) ||
      !is_matrices(b) || !is_rows(a_rows) || !is_rows(b_rows)) {
    return malformed_call("embedding_bag");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("embedding_bag", row_dots(a, b, a_rows, b_rows, out, to_pattern(fill), stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(RowDots, handle, bind_call().Attr<PatternAttribute>("fill"),
                              {kCapturable});

}  // namespace gpuops
