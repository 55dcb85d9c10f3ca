#pragma once

#include "ffi/call.h"
#include "kernels/compact/compact.h"
#include "kernels/compact/plan.h"

namespace gpuops::compact {

// Checks the condition's rows against the result's, and that the scratch is what the plan needs.
inline Scratch checked_scratch(Call& call, const Buffer& condition, const Buffer& out, bool fills) {
  const int64_t rows = out.shape.leading(1).count();
  call.check(condition.shape.leading(1).count() == rows, condition,
             "must have as many rows as the result");
  const Scratch scratch = call.scratch(1);
  call.check_scratch(Plan(rows, condition.shape[0], fills ? out.shape[0] : 0).scratch_bytes <=
                     scratch.bytes_left());
  return scratch;
}

// `all` has an element for each condition, and `kept` has one for each true one.
inline void check_selection(Call& call, const Buffer& condition, const Buffer& all,
                            const Buffer& kept) {
  call.check_dtype(condition, kBool);
  call.check(all.shape[0] == condition.shape[0], all, "must be as long as the condition");
  call.check_dtype(kept, all.dtype);
  call.check(kept.shape.leading(1).count() == all.shape.leading(1).count(), kept,
             "has the wrong number of rows");
}

inline void check_positions(Call& call, const Buffer& out) {
  call.check(out.dtype.kind == Kind::kSigned && out.dtype.bytes >= 4, out,
             "must be int32 or int64");
}

inline ffi::Error handle_nonzero(Call& call, In<"x"> x, Out<"out"> out) {
  const Truth truth{call.pattern("mask"), false};
  const auto fill = call.pattern("fill");
  check_positions(call, out);
  const Scratch scratch = checked_scratch(call, x, out, /*fills=*/true);
  return call.launch(
      [&](cudaStream_t stream) { return nonzero(x, truth, out, fill, scratch, stream); });
}

inline ffi::Error handle_compress(Call& call, In<"condition"> condition, In<"values"> values,
                                  Out<"out"> out) {
  const auto fill = call.pattern("fill");
  check_selection(call, condition, values, out);
  const Scratch scratch = checked_scratch(call, condition, out, /*fills=*/true);
  return call.launch(
      [&](cudaStream_t stream) { return compress(condition, values, out, fill, scratch, stream); });
}

inline ffi::Error handle_expand(Call& call, In<"condition"> condition, In<"values"> values,
                                Out<"out"> out) {
  check_selection(call, condition, out, values);
  const Scratch scratch = checked_scratch(call, condition, out, /*fills=*/false);
  return call.launch(
      [&](cudaStream_t stream) { return expand(condition, values, out, scratch, stream); });
}

inline ffi::Error handle_slots(Call& call, In<"condition"> condition, Out<"out"> out) {
  check_selection(call, condition, out, out);
  check_positions(call, out);
  const Scratch scratch = checked_scratch(call, condition, out, /*fills=*/false);
  return call.launch(
      [&](cudaStream_t stream) { return compress_slots(condition, out, scratch, stream); });
}

}  // namespace gpuops::compact
