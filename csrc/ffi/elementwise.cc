#include "ffi/handlers.h"
#include "ffi/support.h"
#include "kernels/logic.h"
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

ffi::Error handle_logical(cudaStream_t stream, Operands operands, Result result, int64_t logic) {
  const auto [a, b] = last_operands<2>(operands);
  const Array out = to_array(*result);
  if (!broadcast_to({a, b}, out) || a.dtype != kBool || b.dtype != kBool || out.dtype != kBool ||
      logic < 0 || logic > int(Logic::kXor)) {
    return malformed_call("logical");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("logical", logical(Logic(logic), a, b, out, stream));
}

ffi::Error handle_where(cudaStream_t stream, Operands operands, Result result) {
  const auto [condition, x, y] = last_operands<3>(operands);
  const Array out = to_array(*result);
  if (!broadcast_to({condition, x, y}, out) || condition.dtype != kBool || x.dtype != out.dtype ||
      y.dtype != out.dtype) {
    return malformed_call("where");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("where", where(condition, x, y, out, stream));
}

ffi::Error handle_split(cudaStream_t stream, Operands operands, Result first, Result second) {
  const auto [condition, x] = last_operands<2>(operands);
  const Array if_true = to_array(*first), if_false = to_array(*second);
  if (!broadcast_to({condition, x, if_false}, if_true) || condition.dtype != kBool ||
      x.dtype != if_true.dtype || if_false.bytes() != if_true.bytes()) {
    return malformed_call("where");
  }
  if (if_true.bytes() == 0) return ffi::Error::Success();
  return to_error("where", where_split(condition, x, if_true, if_false, stream));
}

ffi::Error handle_to_bool(cudaStream_t stream, Operands operands, Result result,
                          PatternAttribute mask, bool negate) {
  const Array x = operand(operands, 0), out = to_array(*result);
  if (!broadcast_to({x}, out) || x.shape.count() != out.shape.count() || out.dtype != kBool)
    return malformed_call("astype");
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("astype", to_bool(x, {to_pattern(mask), negate}, out, stream));
}

ffi::Error handle_from_bool(cudaStream_t stream, Operands operands, Result result,
                            PatternAttribute one) {
  const Array x = operand(operands, 0), out = to_array(*result);
  if (!broadcast_to({x}, out) || x.shape.count() != out.shape.count() || x.dtype != kBool)
    return malformed_call("astype");
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("astype", from_bool(x, to_pattern(one), out, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(Mod, handle_mod, bind_call().Attr<bool>("fmod"), {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Logical, handle_logical, bind_call().Attr<int64_t>("logic"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Where, handle_where, bind_call(), {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(WhereSplit, handle_split, bind_call().Ret<ffi::AnyBuffer>(),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(ToBool, handle_to_bool,
                              bind_call().Attr<PatternAttribute>("mask").Attr<bool>("negate"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(FromBool, handle_from_bool, bind_call().Attr<PatternAttribute>("one"),
                              {kCapturable});

}  // namespace gpuops
