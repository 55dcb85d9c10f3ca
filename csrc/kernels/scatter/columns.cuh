// A row is cut into strips of columns, and a group of lanes shares the columns of one strip.
#pragma once

#include "kernels/scatter/partials.cuh"

namespace gpuops::scatter {

// How a lane holds its part of a row.
enum class Columns {
  kSingle,   // The row is one element, which is read along with its key.
  kVector,   // Consecutive, for aligned rows.
  kStrided,  // A group's width apart, so that scalar accesses coalesce at any alignment.
  kSpread,   // Twice as many, kSpreadLanes apart, so that one address serves for all.
};

inline constexpr int kSpreadLanes = 16;

template <class T>
constexpr int columns_per_lane(Columns columns) {
  return columns == Columns::kSingle    ? 1
         : columns == Columns::kVector  ? kVectorBytes / sizeof(T)
         : columns == Columns::kStrided ? 4
                                        : 8;
}

struct Strips {
  int lane_bits;
  int64_t count;

  Strips(int64_t width, int per_lane, int64_t fewest_lanes = 1, int most_lanes = kWarpSize)
      : lane_bits(lane_bits_for(max(ceil_div(width, per_lane), fewest_lanes), most_lanes)),
        count(ceil_div(width, per_lane << lane_bits)) {}

  // In a block.
  int64_t groups() const { return kBlockThreads >> lane_bits; }
};

// One lane's columns: where they are, and their reads and writes.
template <class Reduce, Columns kColumns>
struct LaneColumns {
  using T = typename Reduce::Term;
  using Total = typename Reduce::Total;
  static constexpr int kCount = columns_per_lane<T>(kColumns);
  static constexpr bool kIsVector = kColumns == Columns::kVector;

  struct Scalars {
    T values[kCount];

    template <class>
    __device__ T get(int i) const {
      return values[i];
    }
  };
  using Values = std::conditional_t<kIsVector, Pack<kVectorBytes>, Scalars>;

  struct Totals {
    Total of[kCount];

    __device__ void clear() {
      for (Total& total : of) total = Reduce::identity();
    }
    __device__ void prepend(const Totals& earlier) {
      for (int i = 0; i < kCount; ++i) of[i] = Reduce::combine(earlier.of[i], of[i]);
    }
    __device__ void append(const Reduce& reduction, const Values& values) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        of[i] = Reduce::combine(of[i], reduction.lift(values.template get<T>(i)));
    }
    __device__ void append_weighted(const Values& values, Total weight) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        of[i] = Reduce::add_weighted(of[i], weight, values.template get<T>(i));
    }
  };

  int64_t first;
  uint32_t step;
  int count;  // Of the columns that exist.

  __device__ LaneColumns(uint32_t strip, const LaneGroups& threads, int64_t width)
      : first(int64_t{strip} * threads.lanes * kCount + threads.lane * (kIsVector ? kCount : 1)),
        step(kIsVector                      ? 1
             : kColumns == Columns::kSpread ? kSpreadLanes
                                            : threads.lanes),
        count(0) {
    for (int i = 0; i < kCount; ++i) count += first + i * step < width;
  }

  // `row` points at this lane's first column.
  __device__ void load(const T* row, uint32_t column_stride, Values& values) const {
    if constexpr (kIsVector) {
      if (count > 0) values = Values::load(row);
    } else {
      for (int i = 0; i < kCount; ++i) {
        if (i < count) values.values[i] = row[i * step * column_stride];
      }
    }
  }

  __device__ static Values filled(const Pack<kVectorBytes>& fill) {
    if constexpr (kIsVector) {
      return fill;
    } else {
      Scalars scalars;
      for (T& value : scalars.values) value = fill.get<T>(0);
      return scalars;
    }
  }

  // Starts to fetch the operand that `write` will read, so that it arrives along with the terms.
  __device__ void prefetch(const Output<Reduce>& out, int64_t target) const {
    for (int i = 0; i < (kIsVector ? 1 : kCount); ++i) {
      if (out.has_operand && i < count)
        asm volatile("prefetch.global.L1 [%0];" ::"l"(out.data + target + first + i * step));
    }
  }

  __device__ void write(const Output<Reduce>& out, int64_t target, const Totals& totals) const {
    if constexpr (kIsVector) {
      if (count == 0) return;
      using Stored = typename Reduce::Stored;
      using Results = Pack<kCount * sizeof(Stored)>;
      Stored* const address = out.data + target + first;
      const Results old =
          out.has_operand ? Results::read(address) : Results::splat(to_pack(out.reduction.empty()));
      Results results;
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        results.set(i, to_pack(out.reduction.finish(old.template get<Stored>(i), totals.of[i])));
      results.store(address);
    } else {
      int32_t places[kCount];
      for (int i = 0; i < kCount; ++i) places[i] = i < count ? i * step : kOutside<int32_t>;
      out.from(target + first).write(places, totals.of);
    }
  }

  __device__ void write_partial(Total* row, const Totals& totals) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) row[first + i * step] = totals.of[i];
    }
  }
};

}  // namespace gpuops::scatter
