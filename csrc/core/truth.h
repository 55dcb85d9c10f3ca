// Tests elements of any dtype for truth, a word of them at a time.
#pragma once

#include "core/geometry.h"
#include "core/pack.h"

namespace gpuops {

// The top bit of each byte that is not 0.
GPUOPS_INLINE uint32_t flag_nonzero_bytes(uint32_t word) {
  return (((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) & 0x80808080;
}

// 1 in each byte that is not 0.
GPUOPS_INLINE uint32_t nonzero_bytes(uint32_t word) { return flag_nonzero_bytes(word) >> 7; }

// Bit i is element i of these bools, which are all 0 or 1.
template <int kElements>
GPUOPS_INLINE uint32_t to_bits(const Pack<kElements>& bools) {
  uint32_t bits = 0;
  for (int i = 0; i < bools.kWords; ++i) bits |= bools.words[i] * 0x10204080 >> 28 << 4 * i;
  return bits & ((1u << kElements) - 1);
}

struct Truth {
  Pack<kVectorBytes> mask;  // The bits that make an element true: all but a float's sign.
  bool negate;

  // A bool for each element of kBytes.
  template <int kBytes>
  GPUOPS_INLINE Pack<kVectorBytes / kBytes> of(Pack<kVectorBytes> values) const {
    Pack<kVectorBytes / kBytes> bools;
    for (int i = 0; i < values.kWords; ++i) values.words[i] &= mask.words[i % Pack<kBytes>::kWords];
    if constexpr (kBytes == 1) {
      for (int i = 0; i < values.kWords; ++i) bools.words[i] = nonzero_bytes(values.words[i]);
    } else if constexpr (kBytes == 2) {
      for (int i = 0; i < bools.kWords; ++i) {
        const uint32_t low = values.words[2 * i], high = values.words[2 * i + 1];
        bools.words[i] =
            nonzero_bytes(pick_bytes(low, high, 0x6420) | pick_bytes(low, high, 0x7531));
      }
    } else {
      for (int element = 0; element < kVectorBytes / kBytes; ++element) {
        uint32_t any = 0;
        for (int i = 0; i < kBytes / 4; ++i) any |= values.words[element * kBytes / 4 + i];
        bools.set(element, Pack<1>{any != 0});
      }
    }
    for (uint32_t& word : bools.words) word ^= negate ? 0x01010101 : 0;
    return bools;
  }

  // The same as a bit for each.
  template <int kBytes>
  GPUOPS_INLINE uint32_t bits_of(const Pack<kVectorBytes>& values) const {
    if constexpr (kBytes > 1) {
      return to_bits(of<kBytes>(values));
    } else {
      // The product gathers the top bits of four bytes in its top nibble.
      uint32_t bits = 0;
      for (int i = values.kWords - 1; i >= 0; --i) {
        bits = funnel_right(flag_nonzero_bytes(values.words[i] & mask.words[0]) * 0x00204081, bits,
                            28);
      }
      return negate ? bits ^ 0xffff : bits;
    }
  }
};

}  // namespace gpuops
