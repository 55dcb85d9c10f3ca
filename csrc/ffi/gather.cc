#include "kernels/gather/gather.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

ffi::Error handle(cudaStream_t stream, ffi::AnyBuffer data_buffer, ffi::AnyBuffer index_buffer,
                  ffi::Result<ffi::AnyBuffer> out_buffer, int64_t axis, int64_t mode,
                  int64_t fill_low, int64_t fill_high) {
  const Array data = to_array(data_buffer), indices = to_array(index_buffer);
  const Array out = to_array(*out_buffer);
  if (!addressable({data, indices, out}) || data.dtype != out.dtype ||
      !indices.dtype.is_integer() || axis < 0 || axis >= out.shape.rank() ||
      !data.shape.broadcasts_to(out.shape, axis) || !indices.shape.broadcasts_to(out.shape)) {
    return malformed_call("gather");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  if (!is_valid_mode(mode, data.shape[axis])) return malformed_call("gather");
  const auto fill = bit_cast<Pack<kVectorBytes>>(std::array{fill_low, fill_high});
  return to_error("gather", gather(data, indices, out, axis, Mode(mode), fill, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(Gather, handle,
                              bind_on_stream()
                                  .Arg<ffi::AnyBuffer>()
                                  .Arg<ffi::AnyBuffer>()
                                  .Ret<ffi::AnyBuffer>()
                                  .Attr<int64_t>("axis")
                                  .Attr<int64_t>("mode")
                                  .Attr<int64_t>("fill_low")
                                  .Attr<int64_t>("fill_high"),
                              {kCapturable});

}  // namespace gpuops
