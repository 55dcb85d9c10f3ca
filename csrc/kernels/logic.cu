#include "kernels/logic.h"

#include "kernels/elementwise.cuh"

namespace gpuops {
namespace {

using Vector = Pack<kVectorBytes>;

// Stands for any dtype of this width.
template <int kBytes>
using Element = std::array<std::byte, kBytes>;

template <Logic kLogic>
struct Connective {
  using Signature = bool(bool, bool);

  __device__ Vector operator()(Vector a, const Vector& b) const {
    for (int i = 0; i < a.kWords; ++i) {
      const uint32_t x = flag_nonzero_bytes(a.words[i]), y = flag_nonzero_bytes(b.words[i]);
      a.words[i] = (kLogic == Logic::kAnd ? x & y : kLogic == Logic::kOr ? x | y : x ^ y) >> 7;
    }
    return a;
  }
};

template <int kBytes>
struct Select {
  using Signature = Element<kBytes>(bool, Element<kBytes>, Element<kBytes>);

  __device__ Vector operator()(const Pack<kVectorBytes / kBytes>& condition, const Vector& x,
                               Vector y) const {
    for (int i = 0; i < y.kWords; ++i) {
      // Each byte of the word takes the truth of the lane that it is part of.
      const int lane = 4 * i / kBytes;
      const uint32_t spread = (kBytes == 1 ? 0x3210 : kBytes == 2 ? 0x1100 : 0) + lane % 4 * 0x1111;
      const uint32_t mask = pick_bytes(nonzero_bytes(condition.words[lane / 4]) * 0xff, 0, spread);
      y.words[i] = (x.words[i] & mask) | (y.words[i] & ~mask);
    }
    return y;
  }
};

// Stores to two outputs, of which the engine knows the first.
struct Both {
  Vector first, second;
  intptr_t distance;

  template <class Count>
  __device__ void store_up_to(std::byte* address, Count count) const {
    first.store_up_to(address, count);
    second.store_up_to(address + distance, count);
  }
};

template <int kBytes>
struct Split {
  using Signature = Element<kBytes>(bool, Element<kBytes>);

  intptr_t distance;

  __device__ Both operator()(const Pack<kVectorBytes / kBytes>& condition, const Vector& x) const {
    return {Select<kBytes>{}(condition, x, {}), Select<kBytes>{}(condition, {}, x), distance};
  }
};

template <int kBytes>
struct ToBool {
  using Signature = bool(Element<kBytes>);

  Truth truth;

  __device__ auto operator()(const Vector& x) const { return truth.of<kBytes>(x); }
};

template <int kBytes>
struct FromBool {
  using Signature = Element<kBytes>(bool);

  Vector one;

  __device__ Vector operator()(const Pack<kVectorBytes / kBytes>& x) const {
    return Select<kBytes>{}(x, one, {});
  }
};

}  // namespace

cudaError_t logical(Logic logic, const Array& a, const Array& b, const Array& out,
                    cudaStream_t stream) {
  if (logic == Logic::kAnd) return elementwise(Connective<Logic::kAnd>{}, out, stream, a, b);
  if (logic == Logic::kOr) return elementwise(Connective<Logic::kOr>{}, out, stream, a, b);
  return elementwise(Connective<Logic::kXor>{}, out, stream, a, b);
}

cudaError_t where(const Array& condition, const Array& x, const Array& y, const Array& out,
                  cudaStream_t stream) {
  return dispatch_width(out.dtype.bytes, [&]<int kBytes>() {
    return elementwise(Select<kBytes>{}, out, stream, condition, x, y);
  });
}

cudaError_t where_split(const Array& condition, const Array& x, const Array& if_true,
                        const Array& if_false, cudaStream_t stream) {
  const intptr_t distance = intptr_t(if_false.data) - intptr_t(if_true.data);
  return dispatch_width(x.dtype.bytes, [&]<int kBytes>() {
    return elementwise(Split<kBytes>{distance}, if_true, stream, condition, x);
  });
}

cudaError_t to_bool(const Array& x, Truth truth, const Array& out, cudaStream_t stream) {
  return dispatch_width(x.dtype.bytes, [&]<int kBytes>() {
    return elementwise(ToBool<kBytes>{truth}, out, stream, x);
  });
}

cudaError_t from_bool(const Array& x, Vector one, const Array& out, cudaStream_t stream) {
  return dispatch_width(out.dtype.bytes, [&]<int kBytes>() {
    return elementwise(FromBool<kBytes>{one}, out, stream, x);
  });
}

}  // namespace gpuops
