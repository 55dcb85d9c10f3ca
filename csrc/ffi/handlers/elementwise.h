#pragma once

#include "ffi/call.h"
#include "kernels/elementwise/logic.h"
#include "kernels/elementwise/mod.h"

namespace gpuops::elementwise {

inline void check_input(Call& call, const Buffer& input, DType dtype, const Buffer& out) {
  call.check_dtype(input, dtype);
  call.check_broadcasts(input, out.shape);
}

inline void check_same_size(Call& call, const Buffer& buffer, const Buffer& out) {
  call.check(buffer.shape.count() == out.shape.count(), buffer, "must be as large as the result");
}

inline ffi::Error handle_mod(Call& call, In<"a"> a, In<"b"> b, Out<"out"> out) {
  const bool truncates = call.attribute<bool>("fmod");
  call.check(out.dtype.is_integer() || out.dtype.is_float(), out, "must hold real numbers");
  check_input(call, a, out.dtype, out);
  check_input(call, b, out.dtype, out);
  return call.launch([&](cudaStream_t stream) { return mod(a, b, out, truncates, stream); });
}

inline ffi::Error handle_logical(Call& call, In<"a"> a, In<"b"> b, Out<"out"> out) {
  const Logic logic = call.code("logic", Logic::kXor);
  call.check_dtype(out, kBool);
  check_input(call, a, kBool, out);
  check_input(call, b, kBool, out);
  return call.launch([&](cudaStream_t stream) { return logical(logic, a, b, out, stream); });
}

inline ffi::Error handle_where(Call& call, In<"condition"> condition, In<"x"> x, In<"y"> y,
                               Out<"out"> out) {
  check_input(call, condition, kBool, out);
  check_input(call, x, out.dtype, out);
  check_input(call, y, out.dtype, out);
  return call.launch([&](cudaStream_t stream) { return where(condition, x, y, out, stream); });
}

inline ffi::Error handle_split(Call& call, In<"condition"> condition, In<"x"> x,
                               Out<"if_true"> if_true, Out<"if_false"> if_false) {
  check_input(call, condition, kBool, if_true);
  check_input(call, x, if_true.dtype, if_true);
  check_input(call, if_false, if_true.dtype, if_true);
  check_same_size(call, if_false, if_true);
  return call.launch(
      [&](cudaStream_t stream) { return where_split(condition, x, if_true, if_false, stream); });
}

inline ffi::Error handle_to_bool(Call& call, In<"x"> x, Out<"out"> out) {
  const Truth truth{call.pattern("mask"), call.attribute<bool>("negate")};
  call.check_dtype(out, kBool);
  call.check_broadcasts(x, out.shape);
  check_same_size(call, x, out);
  return call.launch([&](cudaStream_t stream) { return to_bool(x, truth, out, stream); });
}

inline ffi::Error handle_from_bool(Call& call, In<"x"> x, Out<"out"> out) {
  const auto one = call.pattern("one");
  check_input(call, x, kBool, out);
  check_same_size(call, x, out);
  return call.launch([&](cudaStream_t stream) { return from_bool(x, one, out, stream); });
}

}  // namespace gpuops::elementwise
