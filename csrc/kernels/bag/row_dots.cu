#include "kernels/bag/row_dots.h"

#include "core/indices.h"
#include "core/launch.cuh"
#include "core/layout.h"
#include "core/numbers.cuh"

namespace gpuops::bag {
namespace {

// Reads that a lane makes of each row, where the row is long enough.
constexpr int kUnroll = 4;

template <class T>
struct RowDots {
  const T *a, *b;
  Integers a_rows, b_rows;
  Accumulator<T>* out;
  int64_t a_count, b_count, width;
  uint64_t count;
  uint32_t lane_bits;
  Pack<kVectorBytes> fill;
  Indexer<uint64_t, 4> entries;  // To a matrix of `a` and of `b`, and to their row numbers.
};

// A group of lanes takes one product, and each lane reads kElements columns at a time.
template <class T, int kElements>
__global__ void __launch_bounds__(kBlockThreads) row_dots(RowDots<T> job) {
  using Values = Pack<kElements * sizeof(T)>;
  const LaneGroups threads(job.lane_bits);
  const uint64_t entry = uint64_t{blockIdx.x} * threads.groups + threads.group;
  const auto at = job.entries(min(entry, job.count - 1));
  const int64_t a_row = job.a_rows[at[2]], b_row = job.b_rows[at[3]];
  Accumulator<T> sum = 0;
  if (a_row >= 0 && b_row >= 0 && b_row < job.b_count) {
    const T *a = job.a + at[0] + a_row * job.width, *b = job.b + at[1] + b_row * job.width;
#pragma unroll kUnroll
    for (int64_t column = threads.lane * kElements; column < job.width;
         column += threads.lanes * kElements) {
      const Values x = a_row < job.a_count ? Values::load(a + column)
                                           : job.fill.template prefix<kElements * sizeof(T)>();
      const Values y = Values::load(b + column);
#pragma unroll
      for (int i = 0; i < kElements; ++i)
        sum += Accumulator<T>(x.template get<T>(i)) * Accumulator<T>(y.template get<T>(i));
    }
  }
  for (uint32_t distance = threads.lanes / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(kFullWarp, sum, distance);
  }
  if (threads.lane == 0 && entry < job.count) job.out[entry] = sum;
}

}  // namespace

cudaError_t row_dots(const Array& a, const Array& b, const Array& a_rows, const Array& b_rows,
                     const Array& out, Pack<kVectorBytes> fill, cudaStream_t stream) {
  const auto entries = Layout<4>::of(out.shape, [&](int axis) {
    return std::array{axis < 2 ? 0 : a.shape.broadcast_stride(axis),
                      axis < 2 ? 0 : b.shape.broadcast_stride(axis),
                      a_rows.shape.broadcast_stride(axis), b_rows.shape.broadcast_stride(axis)};
  });
  if (!entries.fits()) return cudaErrorNotSupported;
  const int64_t width = a.shape[0];
  return dispatch_float(a.dtype, [&]<class T>(T) {
    return dispatch_bool(width * sizeof(T) % kVectorBytes == 0, [&]<bool kAligned>() {
      constexpr int kElements = kAligned ? kVectorBytes / sizeof(T) : 1;
      const int lane_bits = lane_bits_for(ceil_div(width, kElements * kUnroll), kWarpSize);
      const RowDots<T> job{.a = reinterpret_cast<const T*>(a.data),
                           .b = reinterpret_cast<const T*>(b.data),
                           .a_rows = Integers(a_rows),
                           .b_rows = Integers(b_rows),
                           .out = reinterpret_cast<Accumulator<T>*>(out.data),
                           .a_count = a.shape[1],
                           .b_count = b.shape[1],
                           .width = width,
                           .count = uint64_t(entries.count()),
                           .lane_bits = uint32_t(lane_bits),
                           .fill = fill,
                           .entries = Indexer<uint64_t, 4>(entries)};
      return launch(row_dots<T, kElements>, {ceil_div(entries.count(), kBlockThreads >> lane_bits)},
                    stream, job);
    });
  });
}

}  // namespace gpuops::bag
