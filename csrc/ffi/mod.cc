#include "kernels/mod.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

ffi::Error handle(cudaStream_t stream, ffi::AnyBuffer a_buffer, ffi::AnyBuffer b_buffer,
                  ffi::Result<ffi::AnyBuffer> out_buffer, bool fmod) {
  const Array a = to_array(a_buffer), b = to_array(b_buffer), out = to_array(*out_buffer);
  if (!addressable({a, b, out}) || a.dtype != out.dtype || b.dtype != out.dtype ||
      !(out.dtype.is_integer() || out.dtype.is_float()) || !a.shape.broadcasts_to(out.shape) ||
      !b.shape.broadcasts_to(out.shape)) {
    return malformed_call("mod");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("mod", mod(a, b, out, fmod, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Mod, handle,
    bind_on_stream().Arg<ffi::AnyBuffer>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>().Attr<bool>(
        "fmod"),
    {kCapturable});

}  // namespace gpuops
