// Maps numbers to unsigned keys, so that the larger key is the one that a maximum, or a minimum,
// keeps. One kernel for each width then serves both, for signed, unsigned and float dtypes alike.
#pragma once

#include "core/array.h"
#include "core/pack.h"

namespace gpuops::scatter {

// The map is one to one. Key 0 is the value that changes no result, and NaNs have the highest keys,
// so they propagate.
template <class Bits>
class OrderKey {
 public:
  // A narrow value lies in the top bits of its key.
  using Key = UnsignedOf<max<int>(sizeof(Bits), 4)>;

  OrderKey(Kind kind, bool prefers_lower) {
    const Key all = Key(Bits(~Bits{0})) << kSpareBits, sign = Key{1} << (8 * sizeof(Key) - 1);
    const bool is_float = kind == Kind::kFloat || kind == Kind::kBFloat;
    // Flipping the sign bit puts negative numbers first. Those of a float also count backwards.
    flip_ = (is_float || kind == Kind::kSigned ? sign : 0) ^ (prefers_lower ? all : 0);
    flip_if_negative_ = is_float ? all ^ sign : 0;
    // That leaves half of the NaNs below the lower infinity. Subtracting their number wraps them
    // round to the top.
    const int mantissa_bits = kind == Kind::kBFloat ? 7
                              : sizeof(Bits) == 2   ? 10
                              : sizeof(Bits) == 4   ? 23
                                                    : 52;
    shift_ = is_float ? Key((uint64_t{1} << mantissa_bits) - 1) << kSpareBits : 0;
  }

  GPUOPS_INLINE Key key_of(Bits value) const {
    return (with_magnitude_flipped(Key{value} << kSpareBits) ^ flip_) - shift_;
  }

  GPUOPS_INLINE Bits value_of(Key key) const {
    return with_magnitude_flipped((key + shift_) ^ flip_) >> kSpareBits;
  }

 private:
  static constexpr int kSpareBits = 8 * (sizeof(Key) - sizeof(Bits));

  GPUOPS_INLINE Key with_magnitude_flipped(Key bits) const {
    const Key if_negative = std::make_signed_t<Key>(bits) >> (8 * sizeof(Key) - 1);
    return bits ^ (if_negative & flip_if_negative_);
  }

  Key flip_, flip_if_negative_, shift_;
};

}  // namespace gpuops::scatter
