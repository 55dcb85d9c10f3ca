#pragma once

#include "ffi/call.h"
#include "kernels/bag/row_dots.h"

namespace gpuops::bag {

inline ffi::Error handle_row_dots(Call& call, In<"a"> a, In<"b"> b, In<"a_rows"> a_rows,
                                  In<"b_rows"> b_rows, Out<"out"> out) {
  const auto fill = call.pattern("fill");
  call.check(a.dtype.is_float(), a, "must hold floats");
  call.check_dtype(b, a.dtype);
  call.check(b.shape[0] == a.shape[0], b, "must be as wide as `a`");
  for (const Buffer& matrices : {Buffer(a), Buffer(b)}) {
    call.check(matrices.shape.leading(2).broadcasts_to(out.shape.leading(2)), matrices,
               "does not broadcast to the result");
  }
  for (const Buffer& rows : {Buffer(a_rows), Buffer(b_rows)}) {
    call.check(rows.dtype.kind == Kind::kSigned, rows, "must hold signed integers");
    call.check_broadcasts(rows, out.shape);
  }
  call.check_dtype(out, {Kind::kFloat, max(a.dtype.bytes, 4)});
  return call.launch(
      [&](cudaStream_t stream) { return row_dots(a, b, a_rows, b_rows, out, fill, stream); });
}

}  // namespace gpuops::bag
