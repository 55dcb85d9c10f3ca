#include "ffi/handlers.h"
#include "ffi/support.h"
#include "kernels/mod.h"

namespace gpuops {
namespace {

bool broadcast_to(std::initializer_list<Array> inputs, const Array& out) {
  return addressable(inputs) && addressable({out}) &&
         std::ranges::all_of(inputs,
                             [&](const Array& x) { return x.shape.broadcasts_to(out.shape); });
}

ffi::Error handle_mod(cudaStream_t stream, Operands operands, Result result, bool fmod) {
  const auto [a, b] = last_operands<2>(operands);
  const Array out = to_array(*result);
  if (!broadcast_to({a, b}, out) || a.dtype != out.dtype || b.dtype != out.dtype ||
      !(out.dtype.is_integer() || out.dtype.is_float())) {
    return malformed_call("mod");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("mod", mod(a, b, out, fmod, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(Mod, handle_mod, bind_call().Attr<bool>("fmod"), {kCapturable});

}  // namespace gpuops
