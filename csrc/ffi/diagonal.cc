#include "kernels/diagonal.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

template <Shear kShear>
ffi::Error handle(cudaStream_t stream, ffi::AnyBuffer x_buffer, ffi::AnyBuffer offset_buffer,
                  ffi::Result<ffi::AnyBuffer> out_buffer) {
  constexpr std::string_view kName = kShear == Shear::kGather ? "diag_gather" : "diag_scatter";
  const Array x = to_array(x_buffer), offsets = to_array(offset_buffer),
              out = to_array(*out_buffer);
  if (!addressable({x, offsets, out}) || x.dtype != out.dtype || !offsets.dtype.is_integer() ||
      !x.shape.broadcasts_to(out.shape, 0) || x.shape[1] != out.shape[1] ||
      !offsets.shape.broadcasts_to(out.shape) || offsets.shape.stride(2) != 1) {
    return malformed_call(kName);
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error(kName, shear_rows(kShear, x, offsets, out, stream));
}

auto signature() {
  return bind_on_stream().Arg<ffi::AnyBuffer>().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(DiagGather, handle<Shear::kGather>, signature(), {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(DiagScatter, handle<Shear::kScatter>, signature(), {kCapturable});

}  // namespace gpuops
