#include "kernels/compact.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

bool have_same_rows(const Array& a, const Array& b) {
  return a.shape.leading(1).count() == b.shape.leading(1).count();
}

bool selects(const Array& condition, const Array& all, const Array& kept) {
  return addressable({condition, all, kept}) && condition.dtype == kBool &&
         all.dtype == kept.dtype && have_same_rows(all, kept) && have_same_rows(condition, all) &&
         condition.shape[0] == all.shape[0];
}

ffi::Error handle_nonzero(cudaStream_t stream, Operands operands, Result result, Results more,
                          PatternAttribute mask, PatternAttribute fill) {
  const Array x = operand(operands, 0), out = to_array(*result);
  if (!addressable({x, out}) || !out.dtype.is_integer() || out.dtype.bytes < 4 ||
      !have_same_rows(x, out))
    return malformed_call("nonzero");
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("nonzero", nonzero(x, {to_pattern(mask), false}, out, to_pattern(fill),
                                     scratch_in(more), stream));
}

ffi::Error handle_compress(cudaStream_t stream, Operands operands, Result result, Results more,
                           PatternAttribute fill) {
  const auto [condition, values] = last_operands<2>(operands);
  const Array out = to_array(*result);
  if (!selects(condition, values, out)) return malformed_call("compress");
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("compress",
                  compress(condition, values, out, to_pattern(fill), scratch_in(more), stream));
}

ffi::Error handle_expand(cudaStream_t stream, Operands operands, Result result, Results more) {
  const auto [condition, values] = last_operands<2>(operands);
  const Array out = to_array(*result);
  if (!selects(condition, out, values)) return malformed_call("compress");
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("compress", expand(condition, values, out, scratch_in(more), stream));
}

ffi::Error handle_slots(cudaStream_t stream, Operands operands, Result result, Results more) {
  const Array condition = operand(operands, 0), out = to_array(*result);
  if (!addressable({condition, out}) || condition.dtype != kBool ||
      out.dtype.kind != Kind::kSigned || out.dtype.bytes < 4 || !have_same_rows(condition, out) ||
      condition.shape[0] != out.shape[0]) {
    return malformed_call("compress");
  }
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("compress", compress_slots(condition, out, scratch_in(more), stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Nonzero, handle_nonzero,
    bind_call().RemainingRets().Attr<PatternAttribute>("mask").Attr<PatternAttribute>("fill"),
    {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Compress, handle_compress,
                              bind_call().RemainingRets().Attr<PatternAttribute>("fill"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(Expand, handle_expand, bind_call().RemainingRets(), {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(CompressSlots, handle_slots, bind_call().RemainingRets(),
                              {kCapturable});

}  // namespace gpuops
