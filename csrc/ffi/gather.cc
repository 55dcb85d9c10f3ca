#include "kernels/gather/gather.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

ffi::Error handle(cudaStream_t stream, Operands operands, Result result, int64_t axis, int64_t mode,
                  PatternAttribute fill) {
  const auto [data, indices] = last_operands<2>(operands);
  const Array out = to_array(*result);
  if (!addressable({data, indices, out}) || data.dtype != out.dtype ||
      !indices.dtype.is_integer() || axis < 0 || axis >= out.shape.rank() ||
      !data.shape.broadcasts_to(out.shape, axis) || !indices.shape.broadcasts_to(out.shape)) {
    return malformed_call("gather");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  if (!is_valid_mode(mode, data.shape[axis])) return malformed_call("gather");
  return to_error("gather", gather(data, indices, out, axis, Mode(mode), to_pattern(fill), stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Gather, handle,
    bind_call().Attr<int64_t>("axis").Attr<int64_t>("mode").Attr<PatternAttribute>("fill"),
    {kCapturable});

}  // namespace gpuops
