#include "kernels/diagonal.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

template <Shear kShear>
ffi::Error handle(cudaStream_t stream, Operands operands, Result result) {
  constexpr std::string_view kName = kShear == Shear::kGather ? "diag_gather" : "diag_scatter";
  const auto [x, offsets] = last_operands<2>(operands);
  const Array out = to_array(*result);
  if (!addressable({x, offsets, out}) || x.dtype != out.dtype || !offsets.dtype.is_integer() ||
      !x.shape.broadcasts_to(out.shape, 0) || x.shape[1] != out.shape[1] ||
      !offsets.shape.broadcasts_to(out.shape) || offsets.shape.stride(2) != 1) {
    return malformed_call(kName);
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error(kName, shear_rows(kShear, x, offsets, out, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(DiagGather, handle<Shear::kGather>, bind_call(), {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(DiagScatter, handle<Shear::kScatter>, bind_call(), {kCapturable});

}  // namespace gpuops
