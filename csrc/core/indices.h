// Reads indices of any integer dtype and brings them into an axis.
#pragma once

#include "core/dispatch.h"

namespace gpuops {

// What an index outside [-n, n) becomes. The values are stored in exported programs.
enum class Mode : int32_t { kFill = 0, kClip = 1, kWrap = 2 };

// An empty axis has no position to clip or wrap to.
constexpr bool is_valid_mode(int64_t mode, int64_t axis_size) {
  return mode == int(Mode::kFill) || (axis_size > 0 && mode > 0 && mode <= int(Mode::kWrap));
}

template <class Offset>
inline constexpr Offset kOutside = ~Offset{0};

struct Integers {
  const std::byte* data;
  DType dtype;

  explicit Integers(const Array& array) : data(array.data), dtype(array.dtype) {}

  GPUOPS_INLINE bool is_signed() const { return dtype.kind == Kind::kSigned; }

  // The dtype is tested once for all N, so that their loads overlap. A uint64 keeps its bits.
  template <class Offset, int N>
  GPUOPS_INLINE void load(const Offset (&at)[N], int64_t (&values)[N]) const {
    dispatch_integer(dtype, [&](auto type) {
      const auto* typed = reinterpret_cast<const decltype(type)*>(data);
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = load_read_only(typed + at[i]);
    });
  }

  template <class Offset>
  GPUOPS_INLINE int64_t operator[](Offset at) const {
    int64_t value[1];
    load({at}, value);
    return value[0];
  }
};

// An axis, and how indices are brought into it.
struct IndexRange {
  int64_t size;  // Positive, unless the mode is kFill.
  Mode mode;
  bool is_signed;

  // The position in [0, size) that an index names, or kOutside.
  template <class Offset>
  GPUOPS_INLINE Offset resolve(int64_t index) const {
    if (uint64_t(index) < uint64_t(size)) return index;
    const bool negative = is_signed && index < 0;
    if (negative && index + size >= 0) return index + size;
    if (mode == Mode::kFill) return kOutside<Offset>;
    if (mode == Mode::kClip) return negative ? 0 : size - 1;
    const uint64_t wrapped = uint64_t(negative ? ~index : index) % uint64_t(size);
    return negative ? size - 1 - wrapped : wrapped;
  }
};

struct Indices : Integers {
  IndexRange range;

  Indices(const Array& array, int64_t axis_size, Mode mode)
      : Integers(array), range{axis_size, mode, is_signed()} {}

  template <class Offset, int N>
  GPUOPS_INLINE void positions(const Offset (&at)[N], Offset (&positions)[N]) const {
    int64_t values[N];
    load(at, values);
#pragma unroll
    for (int i = 0; i < N; ++i) positions[i] = range.resolve<Offset>(values[i]);
  }
};

}  // namespace gpuops
