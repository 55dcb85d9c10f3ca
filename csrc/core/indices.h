// Reads indices of any integer dtype and brings them into an axis.
#pragma once

#include "core/dispatch.h"

namespace gpuops {

// What an index outside [-n, n) becomes. kDrop is kFill with negative indices outside too. The
// values are stored in exported programs.
enum class Mode : int64_t { kFill = 0, kClip = 1, kWrap = 2, kDrop = 3 };

// An empty axis has no position to clip or wrap to.
constexpr bool has_positions_for(Mode mode, int64_t axis_size) {
  return axis_size > 0 || mode == Mode::kFill || mode == Mode::kDrop;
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

// Out of line, since a 64-bit division is long and each unrolled index would have its own.
GPUOPS_OUT_OF_LINE inline uint64_t rarely_modulo(uint64_t a, uint64_t b) { return a % b; }

// An axis, and how indices are brought into it.
struct IndexRange {
  int64_t size;  // Positive, if the mode clips or wraps.
  Mode mode;
  bool is_signed;

  // The position in [0, size) that an index names, or kOutside.
  template <class Offset>
  GPUOPS_INLINE Offset resolve(int64_t index) const {
    if (uint64_t(index) < uint64_t(size)) return index;
    if (mode == Mode::kDrop) return kOutside<Offset>;
    const bool negative = is_signed && index < 0;
    if (negative && index + size >= 0) return index + size;
    if (mode == Mode::kFill) return kOutside<Offset>;
    if (mode == Mode::kClip) return negative ? 0 : size - 1;
    const uint64_t wrapped = rarely_modulo(negative ? ~index : index, size);
    return negative ? size - 1 - wrapped : wrapped;
  }
};

struct Indices : Integers {
  IndexRange range;

  Indices(const Array& array, int64_t axis_size, Mode mode)
      : Integers(array), range{axis_size, mode, is_signed()} {}

  template <class Offset, int N>
  GPUOPS_INLINE void positions(const Offset (&at)[N], Offset (&positions)[N]) const {
    // Nearly always all are in [0, size), which a comparison in their own width shows.
    const bool are_plain = dispatch_integer(dtype, [&]<class Index>(Index) {
      using Unsigned = std::make_unsigned_t<decltype(+Index{})>;
      Unsigned highest = 0;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Unsigned value = load_read_only(reinterpret_cast<const Index*>(data) + at[i]);
        positions[i] = value;
        highest = max(highest, value);
      }
      return highest < uint64_t(range.size) && std::make_signed_t<Unsigned>(highest) >= 0;
    });
    if (are_plain) return;
    int64_t values[N];
    load(at, values);
#pragma unroll
    for (int i = 0; i < N; ++i) positions[i] = range.resolve<Offset>(values[i]);
  }
};

}  // namespace gpuops
