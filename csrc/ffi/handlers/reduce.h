#pragma once

#include <vector>

#include "ffi/call.h"
#include "kernels/reduce/reduce.h"

namespace gpuops::reduce {

inline ffi::Error handle_truth(Call& call, In<"x"> x, Out<"out"> out) {
  const Truth truth{call.pattern("mask"), call.attribute<bool>("negate")};
  const bool counts = out.dtype.is_integer() && out.dtype.bytes >= 4 && !truth.negate;
  call.check(counts || out.dtype == kBool, out, "has the wrong dtype");
  call.check(out.shape.broadcasts_to(x.shape), out, "is not a reduction of `x`");
  return call.launch([&](cudaStream_t stream) { return reduce_truth(x, truth, out, stream); });
}

// The operands are `a` and `b`, and then the tolerances unless those are attributes.
inline ffi::Error handle_allclose(Call& call, Out<"out"> out) {
  Closeness closeness{.equal_nan = call.attribute<bool>("equal_nan")};
  const bool has_fixed_tolerances = call.has_attribute("rtol");
  if (has_fixed_tolerances) {
    closeness.tolerances = {call.attribute<double>("rtol"), call.attribute<double>("atol")};
  } else {
    const Buffer packed = call.operand(-1, "tolerances");
    call.check(packed.bytes() == sizeof(PackedTolerances), packed, "has the wrong size");
    closeness.on_device = reinterpret_cast<const PackedTolerances*>(packed.data);
  }
  const int first = has_fixed_tolerances ? -2 : -3;
  const Buffer a = call.operand(first, "a"), b = call.operand(first + 1, "b");
  call.check(a.dtype.kind != Kind::kOpaque, a, "has the wrong dtype");
  call.check_dtype(b, a.dtype);
  call.check_dtype(out, kBool);

  const int rank = out.shape.rank();
  const int64_t axes = call.attribute<int64_t>("axes");
  call.check_attribute(0 <= axes && axes <= rank, "axes", "is out of range");
  call.check(max(a.shape.rank(), b.shape.rank()) <= rank, out, "has too few axes");
  std::vector<int64_t> sizes(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = sizes[rank - 1 - axis] = broadcast_size({a.shape[axis], b.shape[axis]});
    call.check(size >= 0, b, "does not broadcast with `a`");
    call.check(out.shape[axis] == (axis < axes ? 1 : size), out, "is not their reduction");
  }
  return call.launch(
      [&](cudaStream_t stream) { return all_close(a, b, {sizes}, axes, closeness, out, stream); });
}

}  // namespace gpuops::reduce
