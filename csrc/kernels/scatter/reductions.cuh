// The reductions, each a policy of every scatter kernel. A policy has:
//
//   Term, Stored, Total       the types of an update, of the output and of a partial result
//   lift(term)                the Total of one term
//   combine(earlier, later)   the Total of two, in the order of their terms
//   identity(), is_identity   the Total of no terms
//   finish(old, total)        the output's new value
//   empty()                   the old value where there is no operand
//   kIsCommutative            whether combine may take its arguments in either order
//   kTakesWeights             whether there are kernels for weighted rows
//   combine_atomically        if it exists, the result does not depend on the order at all
#pragma once

#include "core/numbers.cuh"
#include "kernels/scatter/order_key.h"
#include "kernels/scatter/problem.h"

namespace gpuops::scatter {

// Integers are summed as unsigned, which wraps to the same bits.
template <class Term_, class Stored_ = Term_>
struct Sum {
  using Term = Term_;
  using Stored = Stored_;
  using Total = Accumulator<Term>;
  static constexpr bool kIsCommutative = true, kTakesWeights = std::is_same_v<Term, Stored>;
  static_assert(sizeof(Total) == accumulator_bytes(Reduction::kSum, sizeof(Term)));

  __device__ static Total lift(Term term) { return Total(term); }
  __device__ static Total combine(Total earlier, Total later) { return earlier + later; }
  __device__ static Stored finish(Stored old, Total total) { return Stored(Total(old) + total); }
  GPUOPS_INLINE static Stored empty() { return {}; }

  // For floats this is -0, the one value that leaves every other as it is when added.
  __device__ static Total identity() { return std::is_integral_v<Total> ? Total(0) : Total(-0.0); }

  __device__ static bool is_identity(Total total) {
    using Bits = UnsignedOf<sizeof(Total)>;
    return bit_cast<Bits>(total) == bit_cast<Bits>(identity());
  }

  __device__ static void combine_atomically(Total* to, Total total)
    requires std::is_same_v<Total, uint32_t>
  {
    atomicAdd(to, total);
  }

  // These two say where a product is rounded. Left to itself, the assembler may fuse a product
  // with the next addition for one GPU and not for another.
  __device__ static Total weigh(Total weight, Term term) {
    if constexpr (std::is_same_v<Total, float>)
      return __fmul_rn(weight, lift(term));
    else if constexpr (std::is_same_v<Total, double>)
      return __dmul_rn(weight, lift(term));
    else
      return weight * lift(term);
  }

  __device__ static Total add_weighted(Total total, Total weight, Term term) {
    if constexpr (std::is_integral_v<Total>) {
      return total + weight * lift(term);
    } else {
      return fma(weight, lift(term), total);
    }
  }
};

// The maximum or the minimum of any real dtype as wide as Bits.
template <class Bits>
struct Extremum {
  using Term = Bits;
  using Stored = Bits;
  using Total = typename OrderKey<Bits>::Key;
  static constexpr bool kIsCommutative = true, kTakesWeights = false;
  static_assert(sizeof(Total) == accumulator_bytes(Reduction::kMax, sizeof(Term)));

  OrderKey<Bits> order;

  __device__ Total lift(Term term) const { return order.key_of(term); }
  __device__ static Total combine(Total earlier, Total later) { return max(earlier, later); }
  __device__ Stored finish(Stored old, Total total) const {
    return order.value_of(combine(lift(old), total));
  }
  GPUOPS_INLINE Stored empty() const { return order.value_of(0); }
  __device__ static Total identity() { return 0; }
  __device__ static bool is_identity(Total total) { return total == 0; }

  __device__ static void combine_atomically(Total* to, Total total)
    requires std::is_same_v<Total, uint32_t>
  {
    atomicMax(to, total);
  }
};

// The last term wins. A Total is a term with a bit set above it, or 0 for none.
template <class Bits>
struct LastWrite {
  using Term = Bits;
  using Stored = Bits;
  using Total = UnsignedOf<accumulator_bytes(Reduction::kLast, sizeof(Bits))>;
  static constexpr bool kIsCommutative = false, kTakesWeights = false;

  __device__ static Total lift(Term term) { return Total{1} << 8 * sizeof(Bits) | term; }
  __device__ static Total combine(Total earlier, Total later) { return later ? later : earlier; }
  __device__ static Stored finish(Stored old, Total total) { return total ? Stored(total) : old; }
  GPUOPS_INLINE static Stored empty() { return 0; }
  __device__ static Total identity() { return 0; }
  __device__ static bool is_identity(Total total) { return total == 0; }
};

// Calls f(Sum<T>{}) for terms and an output of one dtype.
template <class F>
auto dispatch_sum(DType dtype, F&& f) {
  if (dtype.is_float()) return dispatch_float(dtype, [&]<class T>(T) { return f(Sum<T>{}); });
  return dispatch_width<8>(dtype.bytes, [&]<int kBytes>() { return f(Sum<UnsignedOf<kBytes>>{}); });
}

// Calls f(reduction) with the problem's policy.
template <class F>
auto dispatch_reduction(const Problem& problem, F&& f) {
  const DType dtype = problem.dtype;
  if (problem.reduction == Reduction::kLast) {
    return dispatch_width<4>(dtype.bytes,
                             [&]<int kBytes>() { return f(LastWrite<UnsignedOf<kBytes>>{}); });
  }
  if (problem.reduction != Reduction::kSum) {
    return dispatch_width<8>(dtype.bytes, [&]<int kBytes>() {
      return f(Extremum<UnsignedOf<kBytes>>{{dtype.kind, problem.reduction == Reduction::kMin}});
    });
  }
  if (problem.out.dtype == problem.updates.dtype) return dispatch_sum(dtype, f);
  return problem.out.dtype.kind == Kind::kBFloat ? f(Sum<float, __nv_bfloat16>{})
                                                 : f(Sum<float, __half>{});
}

// Calls f.operator()<kWeighted>() for the problem.
template <class Reduce, class F>
auto dispatch_weighted(const Problem& problem, F&& f) {
  if constexpr (Reduce::kTakesWeights) {
    if (problem.weighted) return f.template operator()<true>();
  }
  return f.template operator()<false>();
}

}  // namespace gpuops::scatter
