// The numeric dtypes, and the types in which they are computed and summed.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/dispatch.h"

namespace gpuops {

template <class T>
inline constexpr bool kIsHalfWidth = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <class T>
using Widened = std::conditional_t<kIsHalfWidth<T>, float, T>;

template <class T>
using Sum = std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, uint32_t, Widened<T>>;

// For floats this is -0, the one value that leaves every other as it is when added.
template <class S>
GPUOPS_INLINE S empty_sum() {
  return std::is_integral_v<S> ? S(0) : S(-0.0);
}

template <class S>
GPUOPS_INLINE bool is_empty_sum(S sum) {
  using Bits = UnsignedOf<sizeof(S)>;
  return bit_cast<Bits>(sum) == bit_cast<Bits>(empty_sum<S>());
}

// Calls f(T{}) for a dtype of kind kFloat or kBFloat.
template <class F>
auto dispatch_float(DType dtype, F&& f) {
  if (dtype.kind == Kind::kBFloat) return f(__nv_bfloat16{});
  if (dtype.bytes == 2) return f(__half{});
  return dtype.bytes == 4 ? f(float{}) : f(double{});
}

// The same for integers too, as unsigned: their sums wrap to the same bits.
template <class F>
auto dispatch_summable(DType dtype, F&& f) {
  if (dtype.is_float()) return dispatch_float(dtype, f);
  return dispatch_width<8>(dtype.bytes, [&]<int kBytes>() { return f(UnsignedOf<kBytes>{}); });
}

}  // namespace gpuops
