#include "kernels/elementwise/logic.h"

#include "kernels/elementwise/map.cuh"

namespace gpuops::elementwise {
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
      // Each byte of the word takes the truth of the element that it is part of.
      const int element = 4 * i / kBytes;
      const uint32_t spread = (kBytes == 1   ? 0x3210
                               : kBytes == 2 ? 0x1100
                                             : 0) +
                              element % 4 * 0x1111;
      const uint32_t mask =
          pick_bytes(nonzero_bytes(condition.words[element / 4]) * 0xff, 0, spread);
      y.words[i] = (x.words[i] & mask) | (y.words[i] & ~mask);
    }
    return y;
  }
};

// Stores to two outputs, of which launch_map knows only the first.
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
  if (logic == Logic::kAnd) return launch_map(Connective<Logic::kAnd>{}, out, stream, a, b);
  if (logic == Logic::kOr) return launch_map(Connective<Logic::kOr>{}, out, stream, a, b);
  return launch_map(Connective<Logic::kXor>{}, out, stream, a, b);
}

cudaError_t where(const Array& condition, const Array& x, const Array& y, const Array& out,
                  cudaStream_t stream) {
  return dispatch_width(out.dtype.bytes, [&]<int kBytes>() {
    return launch_map(Select<kBytes>{}, out, stream, condition, x, y);
  });
}

cudaError_t where_split(const Array& condition, const Array& x, const Array& if_true,
                        const Array& if_false, cudaStream_t stream) {
  const intptr_t distance = intptr_t(if_false.data) - intptr_t(if_true.data);
  return dispatch_width(x.dtype.bytes, [&]<int kBytes>() {
    return launch_map(Split<kBytes>{distance}, if_true, stream, condition, x);
  });
}

cudaError_t to_bool(const Array& x, Truth truth, const Array& out, cudaStream_t stream) {
  return dispatch_width(x.dtype.bytes, [&]<int kBytes>() {
    return launch_map(ToBool<kBytes>{truth}, out, stream, x);
  });
}

cudaError_t from_bool(const Array& x, Vector one, const Array& out, cudaStream_t stream) {
  return dispatch_width(out.dtype.bytes, [&]<int kBytes>() {
    return launch_map(FromBool<kBytes>{one}, out, stream, x);
  });
}

}  // namespace gpuops::elementwise
