#pragma once

#include "ffi/call.h"
#include "kernels/gather/gather.h"

namespace gpuops::gather {

inline ffi::Error handle(Call& call, In<"data"> data, In<"indices"> indices, Out<"out"> out) {
  const int64_t axis = call.attribute<int64_t>("axis");
  call.check_attribute(0 <= axis && axis < out.shape.rank(), "axis", "is out of range");
  if (call.has_failed()) return call.failure();
  const Mode mode = call.code("mode", Mode::kDrop);
  const auto fill = call.pattern("fill");
  call.check(has_positions_for(mode, data.shape[axis]), data, "has no position to clip or wrap to");
  call.check_dtype(data, out.dtype);
  call.check_broadcasts(data, out.shape, /*except=*/axis);
  call.check_integers(indices);
  call.check_broadcasts(indices, out.shape);
  return call.launch(
      [&](cudaStream_t stream) { return gather(data, indices, out, axis, mode, fill, stream); });
}

}  // namespace gpuops::gather
