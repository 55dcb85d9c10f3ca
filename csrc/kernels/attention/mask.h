// Which keys a query sees. Under every mask that is one range of keys, and it never moves left as
// the query moves right.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "core/divisor.h"

namespace gpuops::attention {

// Sequences are at most this long, so that a position plus or minus kUnlimited fits an int.
inline constexpr int kMaxSequence = 1 << 28;
inline constexpr int kUnlimited = 1 << 29;

struct Range {
  int begin, end;

  GPUOPS_INLINE bool is_empty() const { return end <= begin; }
  GPUOPS_INLINE int size() const { return max(end - begin, 0); }
  GPUOPS_INLINE bool contains(int i) const { return begin <= i && i < end; }
  GPUOPS_INLINE Range operator+(int shift) const { return {begin + shift, end + shift}; }

  GPUOPS_INLINE Range operator&(Range other) const {
    return {max(begin, other.begin), min(end, other.end)};
  }

  // Out to multiples of kTile, a power of two. An empty range stays empty.
  template <int kTile>
  GPUOPS_INLINE Range widened() const {
    return is_empty() ? Range{0, 0} : Range{begin & -kTile, (end + kTile - 1) & -kTile};
  }
};

// The part of a mask that is known at launch.
struct Reach {
  int shift;        // Query i sits at key position i + shift.
  int left, right;  // The keys seen on each side of that.
  Divisor<uint32_t> chunk;
  int before, after;  // The keys seen before the start of its chunk, and from there on.

  // From left, right, chunk, before and after, as a call's attribute lists them. Empty if one is
  // out of range.
  static std::optional<Reach> from(std::span<const int64_t> given, int64_t shift) {
    const auto is_in_range = [](int64_t keys) { return 0 <= keys && keys <= kUnlimited; };
    if (given.size() != 5 || !std::ranges::all_of(given, is_in_range) || given[2] == 0) return {};
    return Reach{int(shift),    int(given[0]), int(given[1]), Divisor<uint32_t>(given[2]),
                 int(given[3]), int(given[4])};
  }

  // For a range that is not empty, the keys that any of its queries sees.
  GPUOPS_INLINE Range keys_of(Range queries) const {
    const int first = queries.begin, last = queries.end - 1;
    const int into_first = chunk.divide(first).remainder, into_last = chunk.divide(last).remainder;
    return Range{first - min(left, into_first + before), last + min(right + 1, after - into_last)} +
           shift;
  }

  // The values of key minus query that can be seen.
  GPUOPS_INLINE Range distances() const {
    return Range{-min<int>(left, before + chunk.value() - 1), min(right + 1, after)} + shift;
  }
};

// A batch element's lengths.
struct Bounds {
  int queries;
  Range keys;

  GPUOPS_INLINE Range keys_of(const Reach& reach, Range rows) const {
    rows.end = min(rows.end, queries);
    return rows.is_empty() ? Range{0, 0} : reach.keys_of(rows) & keys;
  }
};

}  // namespace gpuops::attention
