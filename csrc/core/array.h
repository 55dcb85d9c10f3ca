// A dense row-major array in device memory, as kernels are given it.
#pragma once

#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "core/portable.h"

namespace gpuops {

// Kinds and widths together name the dtypes. `kOpaque` is any that kernels only move.
enum class Kind { kOpaque, kBool, kSigned, kUnsigned, kFloat, kBFloat, kComplex };

struct DType {
  Kind kind;
  int bytes;

  bool operator==(const DType&) const = default;
  bool is_integer() const { return kind == Kind::kSigned || kind == Kind::kUnsigned; }
  bool is_float() const { return kind == Kind::kFloat || kind == Kind::kBFloat; }
};

inline constexpr DType kBool{Kind::kBool, 1}, kInt32{Kind::kSigned, 4};

// Axes are counted from the last, which is 0, so that shapes of unequal rank line up as in NumPy.
struct Shape {
  std::span<const int64_t> sizes;

  int rank() const { return sizes.size(); }
  int64_t operator[](int axis) const { return axis < rank() ? sizes[rank() - 1 - axis] : 1; }
  int64_t count() const { return stride(rank()); }

  // The shape without its last `axes` axes.
  Shape leading(int axes) const { return {sizes.first(max(rank() - axes, 0))}; }

  int64_t stride(int axis) const {
    const auto inner = sizes.last(min(axis, rank()));
    return std::reduce(inner.begin(), inner.end(), int64_t{1}, std::multiplies{});
  }

  int64_t broadcast_stride(int axis) const { return (*this)[axis] == 1 ? 0 : stride(axis); }

  // Whether each axis but `except` is 1 or as long as in `other`.
  bool broadcasts_to(Shape other, int except = -1) const {
    for (int axis = 0; axis < max(rank(), other.rank()); ++axis) {
      if (axis != except && (*this)[axis] != 1 && (*this)[axis] != other[axis]) return false;
    }
    return true;
  }
};

// The size that these broadcast to, or -1 if they do not.
inline int64_t broadcast_size(std::initializer_list<int64_t> sizes) {
  int64_t common = 1;
  for (const int64_t size : sizes) {
    if (size != 1) common = common == 1 || common == size ? size : -1;
  }
  return common;
}

// `data` is aligned to 16 bytes.
struct Array {
  std::byte* data;
  DType dtype;
  Shape shape;

  int64_t bytes() const { return shape.count() * dtype.bytes; }
};

}  // namespace gpuops
