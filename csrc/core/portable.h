// Lets the arithmetic in core/ compile for the host alone, where it is tested without a GPU.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define GPUOPS_INLINE __host__ __device__ __forceinline__
#define GPUOPS_OUT_OF_LINE __host__ __device__ __noinline__
#else
#define GPUOPS_INLINE inline
#define GPUOPS_OUT_OF_LINE
#endif

namespace gpuops {

// Unlike the library's, this also takes pairs of half-precision numbers.
template <class To, class From>
GPUOPS_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// By value, unlike std::min and std::max, since device code cannot refer to a host's constant.
template <class T>
GPUOPS_INLINE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
GPUOPS_INLINE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
GPUOPS_INLINE constexpr T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

// The first place in [0, count] at which `is_before` stops holding.
template <class Offset, class Predicate>
GPUOPS_INLINE Offset partition_point(Offset count, Predicate is_before) {
  Offset low = 0, high = count;
  while (low < high) {
    const Offset middle = low + (high - low) / 2;
    if (is_before(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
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

// The highest `bits` bits of `word`, moved to the bottom; `bits` saturates at 32.
GPUOPS_INLINE uint32_t top_bits(uint32_t word, uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __funnelshift_lc(word, 0u, bits);
#else
  return uint64_t{word} << min(bits, 32u) >> 32;
#endif
}

// Each of the selector's four low nibbles names a byte of (high:low).
GPUOPS_INLINE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
#ifdef __CUDA_ARCH__
  uint32_t picked;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
  return picked;
#else
  uint32_t picked = 0;
  for (int i = 0; i < 4; ++i) {
    picked |= uint32_t(uint8_t((uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7)))
              << 8 * i;
  }
  return picked;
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
