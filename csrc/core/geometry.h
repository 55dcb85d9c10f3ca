// How much work a thread and a block take.
#pragma once

#include <cuda/cmath>

#include "core/portable.h"

namespace gpuops {

inline constexpr int kWarpSize = 32;
inline constexpr int kVectorBytes = 16;
inline constexpr int kSectorBytes = 32;
inline constexpr int kBlockThreads = 256;

// CUDA 12.8's takes only arguments of one type, and it has no round_up.
template <class T>
GPUOPS_INLINE constexpr T ceil_div(T a, std::type_identity_t<T> b) {
  return cuda::ceil_div(a, b);
}

template <class T>
GPUOPS_INLINE constexpr T round_up(T a, std::type_identity_t<T> multiple) {
  return ceil_div(a, multiple) * multiple;
}

// The widest access, up to a vector, that every multiple of `bytes` is aligned for.
constexpr int alignment_of(int64_t bytes) {
  return 1 << std::countr_zero(static_cast<uint64_t>(bytes | kVectorBytes));
}

// Whether 32-bit offsets serve an array: Divisor needs the top bit, and the last block overshoots.
inline constexpr int64_t kMax32BitCount = (int64_t{1} << 31) - (1 << 20) - 1;
constexpr bool fits_32_bits(int64_t bytes) { return bytes <= kMax32BitCount; }

// The log2 of the fewest lanes, a power of two up to `most`, that give each item its own.
constexpr int lane_bits_for(int64_t items, int most) {
  return std::bit_width(uint64_t(clamp<int64_t>(items, 1, most) - 1));
}

// A flat range of items, cut into one tile a block. A thread's items lie a block's width apart,
// so that each access of a warp is contiguous.
template <int kItemsPerThread>
struct FlatTiling {
  static constexpr int kTileItems = kItemsPerThread * kBlockThreads;

  static constexpr int64_t blocks(int64_t items) { return ceil_div(items, kTileItems); }

  template <class Offset>
  GPUOPS_INLINE static Offset item(uint32_t block, uint32_t thread, int step) {
    return Offset{block} * kTileItems + thread + step * kBlockThreads;
  }
};

}  // namespace gpuops
