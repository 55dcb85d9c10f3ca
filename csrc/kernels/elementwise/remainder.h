// Exact remainders without a hardware divider, which a GPU lacks.
//
// A modulus holds what depends on the divisor alone, so a kernel with one divisor builds
// it once. With kFloor the result has the divisor's sign (np.mod), else the dividend's (np.fmod).
// An integer by 0 gives 0.
#pragma once

#include <cmath>
#include <limits>

#include "core/portable.h"

namespace gpuops::elementwise {

// 1 / x within one ulp, where both are normal.
GPUOPS_INLINE float approximate_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
  return reciprocal;
#else
  return 1 / x;
#endif
}

GPUOPS_INLINE double approximate_reciprocal(double x) {
#ifdef __CUDA_ARCH__
  double estimate;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
  // One cubic step takes its 20 bits to all of them.
  const double error = fma(-x, estimate, 1.0);
  return fma(estimate, fma(error, error, error), estimate);
#else
  return 1 / x;
#endif
}

// 8- and 16-bit integers are exact in f32, whose pipe is twice as wide as the integer one.
template <class T, bool kFloor>
class NarrowModulus {
 public:
  GPUOPS_INLINE explicit NarrowModulus(T divisor)
      : divisor_(to_float(divisor == 0 ? 1 : divisor)),
        reciprocal_(approximate_reciprocal(divisor_)) {}

  GPUOPS_INLINE T operator()(T dividend) const {
    const float a = to_float(dividend);
    const float nearest = fmaf(a, reciprocal_, kRounder) - kRounder;
    float remainder = fmaf(-nearest, divisor_, a);
    if constexpr (std::is_unsigned_v<T>) {
      if (remainder < 0) remainder += divisor_;
    } else if constexpr (kFloor) {
      if (remainder * divisor_ < 0) remainder += divisor_;
    } else {
      if (remainder * a < 0) remainder += copysignf(divisor_, a);
    }
    return T(bit_cast<int32_t>(remainder + kRounder));
  }

 private:
  // Adding this rounds to an integer and leaves it in the low bits, with no conversion instruction.
  static constexpr float kRounder = 0x1.8p23f;

  GPUOPS_INLINE static float to_float(int32_t value) {
    return bit_cast<float>(bit_cast<int32_t>(float{kRounder}) + value) - kRounder;
  }

  float divisor_, reciprocal_;
};

// An unsigned remainder by a divisor that is used once.
template <class U>
struct DirectReduction {
  U divisor;

  GPUOPS_INLINE explicit DirectReduction(U divisor) : divisor(divisor) {}

  GPUOPS_INLINE U operator()(U a) const {
    if constexpr (sizeof(U) == 4) {
      return a % divisor;
    } else {
      // Two underestimates of the quotient, each good to 39 bits, leave less than two divisors.
      const double reciprocal = approximate_reciprocal(double(divisor)) * (1 - 0x1p-40);
      a -= U(double(a) * reciprocal) * divisor;
      a -= uint32_t(double(a) * reciprocal) * divisor;
      return a >= divisor ? a - divisor : a;
    }
  }
};

// An unsigned remainder by a divisor that is used many times: its quotient is at most one short.
template <class U>
struct BarrettReduction {
  U divisor, reciprocal;

  GPUOPS_INLINE explicit BarrettReduction(U divisor)
      : divisor(divisor), reciprocal(~U{0} / divisor) {}

  GPUOPS_INLINE U operator()(U a) const {
    a -= multiply_high(a, reciprocal) * divisor;
    return a >= divisor ? a - divisor : a;
  }
};

// 32- and 64-bit integers, through the remainder of their magnitudes.
template <class T, bool kFloor, template <class> class Reduction>
class WideModulus {
  using U = std::make_unsigned_t<T>;

 public:
  GPUOPS_INLINE explicit WideModulus(T divisor)
      : negative_(is_negative(divisor)),
        reduce_(divisor == 0 ? 1 : negate_if(negative_, divisor)) {}

  GPUOPS_INLINE T operator()(T dividend) const {
    const bool negative = is_negative(dividend);
    U remainder = reduce_(negate_if(negative, dividend));
    if (!kFloor) return negate_if(negative, remainder);
    if (negative != negative_ && remainder != 0) remainder = reduce_.divisor - remainder;
    return negate_if(negative_, remainder);
  }

 private:
  GPUOPS_INLINE static bool is_negative(T value) {
    return std::is_signed_v<T> && std::make_signed_t<T>(value) < 0;
  }

  GPUOPS_INLINE static U negate_if(bool negative, U value) {
    return negative ? U{0} - value : value;
  }

  bool negative_;
  Reduction<U> reduce_;
};

// int64 by a divisor that is used once. Rounding signed quotients to nearest needs no magnitudes,
// which halves the instructions.
template <bool kFloor>
class Int64Modulus {
 public:
  GPUOPS_INLINE explicit Int64Modulus(int64_t divisor) : divisor_(divisor == 0 ? 1 : divisor) {}

  GPUOPS_INLINE int64_t operator()(int64_t dividend) const {
    const uint64_t divisor = divisor_;
    // Slightly short, so that MIN by -1 stays in range; the second step takes what is left.
    const double reciprocal = approximate_reciprocal(double(divisor_)) * (1 - 0x1p-40);
    int64_t remainder = dividend - llrint(double(dividend) * reciprocal) * divisor;
    remainder -= int32_t(bit_cast<int64_t>(fma(double(remainder), reciprocal, 0x1.8p52))) * divisor;
    const int64_t sign = kFloor ? divisor_ : dividend;
    if ((remainder ^ sign) >= 0 || remainder == 0) return remainder;
    return (divisor_ ^ sign) >= 0 ? remainder + divisor : remainder - divisor;
  }

 private:
  int64_t divisor_;
};

template <class T, bool kFloor>
class FloatModulus {
 public:
  GPUOPS_INLINE explicit FloatModulus(T divisor) : divisor_(divisor) {
    // The NaN sends a divisor whose reciprocal is not normal to the slow path.
    const T size = std::fabs(divisor);
    reciprocal_ = size < kLargest ? approximate_reciprocal(size) * (1 + 4 * kEpsilon) : T(NAN);
  }

  GPUOPS_INLINE T operator()(T dividend) const {
    const T a = std::fabs(dividend), b = std::fabs(divisor_);
    // Never too small and at most one too large, so that both steps below are exact.
    const T quotient = std::floor(a * reciprocal_);
    T remainder = std::fma(-quotient, b, a);
    if (remainder < 0) remainder += b;
    if (!(quotient < 1 / (16 * kEpsilon))) remainder = long_division(a, b);
    if (!kFloor) return std::copysign(remainder, dividend);
    if (dividend * std::copysign(T{1}, divisor_) < 0 && remainder != 0) remainder = b - remainder;
    return std::copysign(remainder, divisor_);
  }

 private:
  static constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
  static constexpr T kLargest = std::numeric_limits<T>::max() / 8;

  GPUOPS_OUT_OF_LINE static T long_division(T a, T b) { return std::fmod(a, b); }

  T divisor_, reciprocal_;
};

template <class T, bool kFloor, bool kReused>
GPUOPS_INLINE auto make_modulus(T divisor) {
  if constexpr (std::is_floating_point_v<T>) {
    return FloatModulus<T, kFloor>(divisor);
  } else if constexpr (sizeof(T) <= 2) {
    return NarrowModulus<T, kFloor>(divisor);
  } else if constexpr (kReused) {
    return WideModulus<T, kFloor, BarrettReduction>(divisor);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return Int64Modulus<kFloor>(divisor);
  } else {
    return WideModulus<T, kFloor, DirectReduction>(divisor);
  }
}

}  // namespace gpuops::elementwise
