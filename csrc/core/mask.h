// Which keys a query sees. Every mask leaves it one range of them, which moves right with the
// query.
#pragma once

#include "core/divisor.h"

namespace gpuops {

// Sequences are at most this long, so that a position plus or minus kUnlimited fits an int.
inline constexpr int kMaxSequence = 1 << 28;
inline constexpr int kUnlimited = 1 << 29;

struct Range {
  int begin, end;

  GPUOPS_INLINE bool is_empty() const { return end <= begin; }
  GPUOPS_INLINE int size() const { return greater(end - begin, 0); }
  GPUOPS_INLINE bool contains(int i) const { return begin <= i && i < end; }
  GPUOPS_INLINE Range operator+(int shift) const { return {begin + shift, end + shift}; }

  GPUOPS_INLINE Range operator&(Range other) const {
    return {greater(begin, other.begin), lesser(end, other.end)};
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

  // For a range that is not empty, the keys that any of its queries sees.
  GPUOPS_INLINE Range keys_of(Range queries) const {
    const int first = queries.begin, last = queries.end - 1;
    const int into_first = chunk.divide(first).remainder, into_last = chunk.divide(last).remainder;
    return Range{first - lesser(left, into_first + before),
                 last + lesser(right + 1, after - into_last)} +
           shift;
  }

  // The values of key minus query that can be seen.
  GPUOPS_INLINE Range distances() const {
    return Range{-lesser<int>(left, before + chunk.value() - 1), lesser(right + 1, after)} + shift;
  }
};

// A batch element's lengths.
struct Bounds {
  int queries;
  Range keys;

  GPUOPS_INLINE Range keys_of(const Reach& reach, Range rows) const {
    rows.end = lesser(rows.end, queries);
    return rows.is_empty() ? Range{0, 0} : reach.keys_of(rows) & keys;
  }
};

}  // namespace gpuops
