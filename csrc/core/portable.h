// Lets the arithmetic in core/ compile for the host alone, where it is tested without a GPU.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define GPUOPS_INLINE __host__ __device__ __forceinline__
#else
#define GPUOPS_INLINE inline
#endif

namespace gpuops {

template <class To, class From>
GPUOPS_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

template <class T>
GPUOPS_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
GPUOPS_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
GPUOPS_INLINE constexpr T clamp(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

GPUOPS_INLINE uint32_t multiply_high(uint32_t a, uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return uint64_t{a} * b >> 32;
#endif
}

GPUOPS_INLINE uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<unsigned __int128>(a) * b >> 64;
#endif
}

// The low word of (high:low) >> bits, for bits < 32.
GPUOPS_INLINE uint32_t funnel_right(uint32_t low, uint32_t high, uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __funnelshift_r(low, high, bits);
#else
  return (uint64_t{high} << 32 | low) >> bits;
#endif
}

// A word with its lowest `count` bits set; `count` saturates at 0 and 32.
GPUOPS_INLINE uint32_t low_bits(int count) {
#ifdef __CUDA_ARCH__
  return __funnelshift_lc(~0u, 0u, greater(count, 0));
#else
  return (uint64_t{1} << clamp(count, 0, 32)) - 1;
#endif
}

// A load from memory that no thread of this kernel writes.
template <class T>
GPUOPS_INLINE T load_read_only(const T* address) {
#ifdef __CUDA_ARCH__
  return __ldg(address);
#else
  return *address;
#endif
}

}  // namespace gpuops
