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
using Accumulator =
    std::conditional_t<std::is_integral_v<T> && sizeof(T) < 4, uint32_t, Widened<T>>;

// Calls f(T{}) for a dtype of kind kFloat or kBFloat.
template <class F>
auto dispatch_float(DType dtype, F&& f) {
  if (dtype.kind == Kind::kBFloat) return f(__nv_bfloat16{});
  if (dtype.bytes == 2) return f(__half{});
  return dtype.bytes == 4 ? f(float{}) : f(double{});
}

}  // namespace gpuops
