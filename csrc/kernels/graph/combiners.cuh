// How the messages that meet in one element are combined. A policy has:
//
//   Term, Total                   the types of a feature and of a partial result
//   identity(), combine(a, b)     as a reduction of kernels/scatter has them
//   add(total, weight, feature)   the Total with one more message
//   value(total), count(total)    the two results; Count is the type of the second
//   kTakesWeights                 whether a weight may be other than 1
//   empty()                       the value where there are no messages
#pragma once

#include <cuda/std/limits>

#include "kernels/graph/elements.cuh"

namespace gpuops::graph {

template <class S, class Count>
struct alignas(2 * sizeof(S)) Counted {
  S value;
  Count count;
};

template <class T>
struct Sum {
  using Term = T;
  using S = Widened<T>;
  using Total = S;
  using Count = void;
  static constexpr bool kIsCommutative = true, kTakesWeights = true;

  explicit Sum(Combiner) {}
  static S empty() { return 0; }
  __device__ static Total identity() { return 0; }
  __device__ static Total combine(Total a, Total b) { return a + b; }
  __device__ static Total add(Total total, S weight, S feature) {
    return fma(weight, feature, total);
  }
  __device__ static S value(Total total) { return total; }
};

// The mean, or the sum where the shards of a mean have yet to be combined.
template <class T>
struct CountedSum {
  using Term = T;
  using S = Widened<T>;
  using Count = uint32_t;
  using Total = Counted<S, Count>;
  static constexpr bool kIsCommutative = true, kTakesWeights = true;

  bool divides;

  explicit CountedSum(Combiner combiner) : divides(combiner == Combiner::kMean) {}
  static S empty() { return 0; }
  __device__ static Total identity() { return {0, 0}; }
  __device__ static Total combine(Total a, Total b) {
    return {a.value + b.value, a.count + b.count};
  }
  __device__ static Total add(Total total, S weight, S feature) {
    return {fma(weight, feature, total.value), total.count + 1};
  }
  __device__ S value(Total total) const {
    return total.value / S(divides ? max(total.count, 1u) : 1u);
  }
  __device__ static Count count(Total total) { return total.count; }
};

// Unlike fmax, this keeps a NaN. Like it, it prefers +0 to -0.
template <class S>
__device__ S max_or_nan(S a, S b) {
  if constexpr (std::is_same_v<S, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else {
    return a != a || b != b ? a + b : fmax(a, b);
  }
}

// A minimum is the maximum of the negated messages.
template <class T>
struct Extremum {
  using Term = T;
  using S = Widened<T>;
  using Count = uint32_t;
  using Total = Counted<S, Count>;
  static constexpr bool kIsCommutative = true, kTakesWeights = true;
  static constexpr S kLowest = -cuda::std::numeric_limits<S>::infinity();

  S sign;

  explicit Extremum(Combiner combiner) : sign(combiner == Combiner::kMin ? -1 : 1) {}
  S empty() const { return sign * kLowest; }
  __device__ static Total identity() { return {kLowest, 0}; }
  __device__ static Total combine(Total a, Total b) {
    const S best = max_or_nan(a.value, b.value);
    return {best, (a.value == best ? a.count : 0) + (b.value == best ? b.count : 0)};
  }
  __device__ Total add(Total total, S weight, S feature) const {
    return combine(total, {rounded_message<T>(sign * weight, feature), 1});
  }
  __device__ S value(Total total) const { return sign * total.value; }
  __device__ static Count count(Total total) { return total.count; }
};

template <class S>
__device__ S exponential(S x) {
  if constexpr (std::is_same_v<S, float>) {
    // The bare instruction. The library's __expf spends several more on subnormal results.
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.4426950408889634f));
    return power;
  } else {
    return exp(x);
  }
}

// A running maximum, and the sum of exp(logit - maximum).
template <class T>
struct SoftmaxTotal {
  using Term = T;
  using S = Widened<T>;
  using Count = S;
  using Total = Counted<S, Count>;
  static constexpr bool kIsCommutative = true, kTakesWeights = false;

  explicit SoftmaxTotal(Combiner) {}
  static S empty() { return cuda::std::numeric_limits<S>::lowest(); }
  // Finite, so that a logit of -inf adds 0 and not NaN.
  __device__ static Total identity() { return {cuda::std::numeric_limits<S>::lowest(), 0}; }
  __device__ static Total combine(Total a, Total b) {
    const S scale = exponential(-fabs(a.value - b.value));
    return a.value < b.value ? Total{b.value, fma(a.count, scale, b.count)}
                             : Total{a.value, fma(b.count, scale, a.count)};
  }
  __device__ static Total add(Total total, S, S logit) { return combine(total, {logit, 1}); }
  __device__ static S value(Total total) { return total.value; }
  // A logit of +inf makes its whole segment NaN, as it does in the plain formula.
  __device__ static Count count(Total total) { return total.count + (total.value - total.value); }
};

// Where the totals go.
template <class Policy>
struct Results {
  using Reduction = Policy;
  using T = typename Policy::Term;
  using S = Widened<T>;
  using Total = typename Policy::Total;
  using Count = typename Policy::Count;
  static constexpr bool kCounts = !std::is_void_v<Count>;

  Policy policy;
  T* values;
  S* wide_values;  // Instead of `values`.
  Count* counts;   // Null if they are not wanted.

  explicit Results(const Aggregation& problem)
      : policy(problem.combiner),
        values(reinterpret_cast<T*>(problem.values.data)),
        wide_values(problem.values.dtype.bytes > int(sizeof(T)) ? reinterpret_cast<S*>(values)
                                                                : nullptr),
        counts(problem.counts ? reinterpret_cast<Count*>(problem.counts->data) : nullptr) {}

  template <int N>
  __device__ void write_consecutive(int64_t at, const Total (&totals)[N]) const {
    const auto value = [&](int i) { return policy.value(totals[i]); };
    if (kIsHalfWidth<T> && wide_values) {
      Elements<S, N>::store(wide_values + at, value);
    } else {
      Elements<T, N>::store(values + at, value);
    }
    if constexpr (kCounts) {
      if (counts)
        Elements<Count, N>::store(counts + at, [&](int i) { return policy.count(totals[i]); });
    }
  }

  template <int N>
  __device__ void write(const int64_t (&at)[N], const Total (&totals)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (at[i] >= 0) write_consecutive<1>(at[i], {totals[i]});
    }
  }
};

}  // namespace gpuops::graph
