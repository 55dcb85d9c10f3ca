#pragma once

#include "ffi/call.h"
#include "kernels/diagonal/diagonal.h"

namespace gpuops::diagonal {

template <Shear kShear>
ffi::Error handle(Call& call, In<"x"> x, In<"offset"> offsets, Out<"out"> out) {
  call.check_dtype(x, out.dtype);
  call.check_broadcasts(x, out.shape, /*except=*/0);
  call.check(x.shape[1] == out.shape[1], x, "must have as many rows as the result");
  call.check_integers(offsets);
  call.check_broadcasts(offsets, out.shape);
  call.check(offsets.shape.stride(2) == 1, offsets, "must hold one for each matrix");
  return call.launch(
      [&](cudaStream_t stream) { return shear_rows(kShear, x, offsets, out, stream); });
}

}  // namespace gpuops::diagonal
