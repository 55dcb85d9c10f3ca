#include "kernels/elementwise/mod.h"

#include "core/numbers.cuh"
#include "kernels/elementwise/map.cuh"
#include "kernels/elementwise/remainder.h"

namespace gpuops::elementwise {
namespace {

template <class T, bool kFloor>
struct ByEach {
  __device__ auto operator()(T a, T b) const {
    return make_modulus<Widened<T>, kFloor, /*kReused=*/false>(b)(a);
  }
};

template <class T, bool kFloor>
struct ByScalar {
  using Signature = T(T);

  const T* divisor;

  __device__ auto prepare() const {
    auto modulus = make_modulus<Widened<T>, kFloor, /*kReused=*/true>(*divisor);
    return PerElement<decltype(modulus), T, T>{modulus};
  }
};

template <class T, bool kFloor>
cudaError_t typed_mod(const Array& a, const Array& b, const Array& out, cudaStream_t stream) {
  if (b.shape.count() == 1) {
    return launch_map(ByScalar<T, kFloor>{reinterpret_cast<const T*>(b.data)}, out, stream, a);
  }
  return launch_map(PerElement<ByEach<T, kFloor>, T, T, T>{}, out, stream, a, b);
}

}  // namespace

cudaError_t mod(const Array& a, const Array& b, const Array& out, bool truncates,
                cudaStream_t stream) {
  const auto run = [&]<class T>(T) {
    if constexpr (!std::is_unsigned_v<T>) {
      if (!truncates) return typed_mod<T, true>(a, b, out, stream);
    }
    return typed_mod<T, false>(a, b, out, stream);
  };
  return out.dtype.is_integer() ? dispatch_integer(out.dtype, run) : dispatch_float(out.dtype, run);
}

}  // namespace gpuops::elementwise
