#include "core/broadcast.cuh"
#include "core/numbers.cuh"
#include "kernels/reduce/reduce.h"
#include "kernels/reduce/tally.cuh"

namespace gpuops::reduce {
namespace {

// A bool whose byte may hold any value.
enum class RawBool : uint8_t {};

template <class Real>
struct Complex {
  Real real, imaginary;
};

// Whether a pair is not close, judged in the precision of R.
template <class R>
struct IsFar {
  R relative, absolute;
  bool equal_nan;

  __device__ bool is_within(R distance, R size) const {
    return (distance <= absolute + relative * size) & (size < R(INFINITY));
  }

  template <class T>
  __device__ bool operator()(T a, T b) const {
    if constexpr (std::is_same_v<T, RawBool>) {
      return (*this)(uint8_t{a != RawBool{}}, uint8_t{b != RawBool{}});
    } else if constexpr (std::is_integral_v<T>) {
      // The distance is exact, so that unequal integers never seem equal.
      using U = std::make_unsigned_t<T>;
      return a != b && !is_within(U(U(max(a, b)) - U(min(a, b))), std::fabs(R(b)));
    } else {
      // Without short circuits, which would be a branch for each element.
      const R x = a, y = b;
      return !((x == y) | is_within(std::fabs(x - y), std::fabs(y)) |
               (equal_nan & (x != x) & (y != y)));
    }
  }

  __device__ bool operator()(Complex<R> a, Complex<R> b) const {
    if (a.real == b.real && a.imaginary == b.imaginary) return false;
    const auto is_nan = [](Complex<R> z) { return z.real != z.real || z.imaginary != z.imaginary; };
    if (is_nan(a) || is_nan(b)) return !(equal_nan && is_nan(a) && is_nan(b));
    return !is_within(std::hypot(a.real - b.real, a.imaginary - b.imaginary),
                      std::hypot(b.real, b.imaginary));
  }
};

// The pairs that are not close, as a source of hits.
template <class T, class R, class Reader>
struct FarPairs {
  using Offset = decltype(std::declval<Reader>().count());
  static constexpr int kElements = Reader::kElements;

  IsFar<R> is_far;
  const Reader& reader;

  // A broadcast input may be large, so its reads start early too.
  __device__ auto start(Offset at) const { return reader.finish(at, reader.start(at)); }
  __device__ uint32_t finish(Offset, const typename Reader::Packs& packs) const {
    return reader.apply(packs, [&](const auto& a, const auto& b) {
      uint32_t bits = 0;
#pragma unroll
      for (int i = 0; i < kElements; ++i)
        bits |= is_far(a.template get<T>(i), b.template get<T>(i)) ? 1u << i : 0;
      return bits;
    });
  }
};

// FarPairs as a kernel parameter, whose tolerances may still have to be read.
template <class T, class R, class Reader>
struct Comparison {
  using Offset = typename FarPairs<T, R, Reader>::Offset;
  static constexpr int kElements = Reader::kElements;

  IsFar<R> is_far;
  const Tolerances<R>* on_device;  // Null, or what replaces the tolerances in `is_far`.
  Reader reader;

  Offset count() const { return reader.count(); }

  __device__ FarPairs<T, R, Reader> prepare() const {
    if (!on_device) return {is_far, reader};
    return {{on_device->relative, on_device->absolute, is_far.equal_nan}, reader};
  }
};

}  // namespace

cudaError_t all_close(const Array& a, const Array& b, Shape shape, int axes, Closeness closeness,
                      const Array& out, cudaStream_t stream) {
  if (shape.count() == 0) return cudaMemsetAsync(out.data, true, out.bytes(), stream);
  ReducedAxis axis{out.shape.count(), shape.stride(axes), 1, {}};
  axis.results.add({axis.outer, {1}});
  const auto run = [&]<class T, class R>(T, R) {
    const IsFar<R> is_far{R(closeness.tolerances.relative), R(closeness.tolerances.absolute),
                          closeness.equal_nan};
    const Tolerances<R>* on_device =
        closeness.on_device ? closeness.on_device->template in<R>() : nullptr;
    const auto count = [&]<class Reader>(const Reader& reader) {
      using Hits = Comparison<T, R, Reader>;
      return count_hits(Hits{is_far, on_device, reader}, axis,
                        Tally<typename Hits::Offset>(out, /*says_none=*/true, axis), stream);
    };
    return dispatch_reader<bool(T, T)>(shape, count, a, b);
  };
  if (a.dtype == kBool) return run(RawBool{}, double{});
  if (a.dtype.is_integer())
    return dispatch_integer(a.dtype, [&](auto type) { return run(type, double{}); });
  if (a.dtype.is_float())
    return dispatch_float(a.dtype, [&]<class T>(T type) { return run(type, Widened<T>{}); });
  return a.dtype.bytes == 8 ? run(Complex<float>{}, float{}) : run(Complex<double>{}, double{});
}

}  // namespace gpuops::reduce
