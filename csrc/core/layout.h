// Maps a position in a dense index space to offsets in N strided operands.
#pragma once

#include <array>

#include "core/array.h"
#include "core/divisor.h"

namespace gpuops {

inline constexpr int kMaxRank = 8;

// The fewest axes that describe an index space, innermost first.
template <int N>
class Layout {
 public:
  using Strides = std::array<int64_t, N>;

  struct Axis {
    int64_t size = 1;
    Strides strides{};
  };

  // `strides_of(axis)` gives the operands' strides along that axis of `shape`.
  template <class StridesOf>
  static Layout of(Shape shape, StridesOf strides_of) {
    Layout layout;
    for (int axis = 0; axis < shape.rank(); ++axis) layout.add({shape[axis], strides_of(axis)});
    return layout;
  }

  // Adds an axis outside the others, merged with the last if every operand runs on across them.
  void add(const Axis& axis) {
    if (axis.size == 1 || !fits_) return;
    if (rank_ > 0 && continues(axes_[rank_ - 1], axis)) {
      axes_[rank_ - 1].size *= axis.size;
    } else if (rank_ < kMaxRank) {
      axes_[rank_++] = axis;
    } else {
      fits_ = false;
    }
  }

  // False if more than kMaxRank axes remain after merging.
  bool fits() const { return fits_; }
  int rank() const { return rank_; }
  Axis operator[](int axis) const { return axis < rank_ ? axes_[axis] : Axis{}; }

  int64_t count() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank_; ++axis) count *= axes_[axis].size;
    return count;
  }

  // The layout without its innermost axis.
  Layout outer() const {
    Layout rest;
    for (int axis = 1; axis < rank_; ++axis) rest.add(axes_[axis]);
    return rest;
  }

 private:
  static bool continues(const Axis& inner, const Axis& outer) {
    for (int i = 0; i < N; ++i) {
      if (outer.strides[i] != inner.strides[i] * inner.size) return false;
    }
    return true;
  }

  std::array<Axis, kMaxRank> axes_;
  int rank_ = 0;
  bool fits_ = true;
};

template <class Offset, int N>
struct Offsets {
  Offset of[N];

  GPUOPS_INLINE Offset operator[](int operand) const { return of[operand]; }
};

// A Layout as a kernel parameter. Negative strides work through unsigned wrap-around.
template <class Offset, int N>
class Indexer {
 public:
  explicit Indexer(const Layout<N>& layout) : last_(max(layout.rank() - 1, 0)) {
    for (int axis = 0; axis < kMaxRank; ++axis) {
      sizes_[axis] = Divisor<Offset>(layout[axis].size);
      for (int i = 0; i < N; ++i) strides_[axis][i] = layout[axis].strides[i];
    }
    for (int i = 0; i < N; ++i) last_strides_[i] = strides_[last_][i];
  }

  // The rank is tested once for all the positions.
  template <int kCount>
  GPUOPS_INLINE void operator()(const Offset (&positions)[kCount],
                                Offsets<Offset, N> (&offsets)[kCount]) const {
    Offset rest[kCount];
    for (int p = 0; p < kCount; ++p) {
      rest[p] = positions[p];
      offsets[p] = {};
    }
#pragma unroll 1
    for (int axis = 0; axis < last_; ++axis) {
      for (int p = 0; p < kCount; ++p) {
        const auto [quotient, coordinate] = sizes_[axis].divide(rest[p]);
        for (int i = 0; i < N; ++i) offsets[p].of[i] += coordinate * strides_[axis][i];
        rest[p] = quotient;
      }
    }
    for (int p = 0; p < kCount; ++p) {
      for (int i = 0; i < N; ++i) offsets[p].of[i] += rest[p] * last_strides_[i];
    }
  }

  GPUOPS_INLINE Offsets<Offset, N> operator()(Offset position) const {
    Offsets<Offset, N> offsets[1];
    (*this)({position}, offsets);
    return offsets[0];
  }

 private:
  int last_;
  Offset last_strides_[N];
  Divisor<Offset> sizes_[kMaxRank];
  Offset strides_[kMaxRank][N];
};

}  // namespace gpuops
