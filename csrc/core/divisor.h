// Division by a size that is known at launch, as a multiply and a shift.
#pragma once

#include "core/portable.h"

namespace gpuops {

// Exact for dividends and divisors that leave the top bit of Offset clear.
template <class Offset>
class Divisor {
 public:
  struct Result {
    Offset quotient, remainder;
  };

  Divisor() = default;

  explicit Divisor(Offset value) : value_(value), shift_(std::bit_width(Offset(value - 1))) {
    using Wide = unsigned __int128;
    multiplier_ = (((Wide{1} << shift_) - value) << 8 * sizeof(Offset)) / value + 1;
  }

  GPUOPS_INLINE Offset value() const { return value_; }

  GPUOPS_INLINE Result divide(Offset dividend) const {
    const Offset quotient = (multiply_high(dividend, multiplier_) + dividend) >> shift_;
    return {quotient, dividend - quotient * value_};
  }

 private:
  Offset value_ = 1;
  Offset multiplier_ = 1;
  uint32_t shift_ = 0;
};

}  // namespace gpuops
