// Turns run-time values into template arguments of a generic lambda.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "core/array.h"
#include "core/geometry.h"
#include "core/pack.h"

namespace gpuops {

// Calls f.operator()<kBytes>() for `bytes`, a power of two of at most kMaxBytes.
template <int kMaxBytes = kVectorBytes, class F>
auto dispatch_width(int bytes, F&& f) {
  if constexpr (kMaxBytes > 1) {
    if (bytes < kMaxBytes) return dispatch_width<kMaxBytes / 2>(bytes, f);
  }
  return f.template operator()<kMaxBytes>();
}

// Calls f.operator()<Offset>() with the narrowest type that addresses all these byte counts.
template <class F>
auto dispatch_offset(std::initializer_list<int64_t> bytes, F&& f) {
  return fits_32_bits(std::max(bytes)) ? f.template operator()<uint32_t>()
                                       : f.template operator()<uint64_t>();
}

template <class F>
auto dispatch_bool(bool value, F&& f) {
  return value ? f.template operator()<true>() : f.template operator()<false>();
}

// Calls f(T{}) for an integer dtype. Kernels use it too, so that they are not compiled per index
// type; the commonest types come first.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class F>
GPUOPS_INLINE auto dispatch_integer(DType dtype, F&& f) {
  if (dtype.kind == Kind::kSigned) {
    if (dtype.bytes == 4) return f(int32_t{});
    if (dtype.bytes == 8) return f(int64_t{});
    return dtype.bytes == 2 ? f(int16_t{}) : f(int8_t{});
  }
  if (dtype.bytes == 4) return f(uint32_t{});
  if (dtype.bytes == 8) return f(uint64_t{});
  return dtype.bytes == 2 ? f(uint16_t{}) : f(uint8_t{});
}

}  // namespace gpuops
