#include "kernels/reduce/reduce.h"

#include <vector>

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

ffi::Error handle_truth(cudaStream_t stream, Operands operands, Result result,
                        PatternAttribute mask, bool negate) {
  const Array x = operand(operands, 0), out = to_array(*result);
  const bool counts = out.dtype.is_integer() && out.dtype.bytes >= 4 && !negate;
  const std::string_view name = counts ? "count_nonzero" : negate ? "all" : "any";
  if (!addressable({x, out}) || !(counts || out.dtype == kBool) ||
      !out.shape.broadcasts_to(x.shape))
    return malformed_call(name);
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error(name, reduce_truth(x, {to_pattern(mask), negate}, out, stream));
}

// The tolerances are attributes, or else a last operand.
ffi::Error handle_close(cudaStream_t stream, Operands operands, Result result,
                        Attributes attributes) {
  const int64_t axes = attributes.get_or<int64_t>("axes", -1);
  Closeness closeness{.tolerances = {attributes.get_or("rtol", 0.), attributes.get_or("atol", 0.)},
                      .equal_nan = attributes.get_or("equal_nan", false)};
  int64_t end = operands.size();
  if (!attributes.contains("rtol")) {
    const Array packed = operand(operands, --end);
    if (!addressable({packed}) || packed.bytes() != sizeof(PackedTolerances))
      return malformed_call("allclose");
    closeness.on_device = reinterpret_cast<const PackedTolerances*>(packed.data);
  }
  const Array a = operand(operands, end - 2), b = operand(operands, end - 1);
  const Array out = to_array(*result);
  const int rank = out.shape.rank();
  std::vector<int64_t> sizes(rank);
  bool agree = greater(a.shape.rank(), b.shape.rank()) <= rank && 0 <= axes && axes <= rank;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = sizes[rank - 1 - axis] = broadcast_size({a.shape[axis], b.shape[axis]});
    agree &= size >= 0 && out.shape[axis] == (axis < axes ? 1 : size);
  }
  if (!addressable({a, b, out}) || !agree || a.dtype != b.dtype || a.dtype.kind == Kind::kOpaque ||
      out.dtype != kBool)
    return malformed_call("allclose");
  if (out.bytes() == 0) return ffi::Error::Success();
  return to_error("allclose", all_close(a, b, {sizes}, axes, closeness, out, stream));
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(ReduceTruth, handle_truth,
                              bind_call().Attr<PatternAttribute>("mask").Attr<bool>("negate"),
                              {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(AllClose, handle_close, bind_call().Attrs(), {kCapturable});

}  // namespace gpuops
