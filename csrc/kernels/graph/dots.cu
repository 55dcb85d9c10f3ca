#include "kernels/graph/dots.h"

#include "core/indices.h"
#include "core/launch.cuh"
#include "core/layout.h"
#include "kernels/graph/elements.cuh"

namespace gpuops::graph {
namespace {

enum { kA, kB, kARows, kBRows, kArrays };

// In place of an offset into `a`: for a product that is 0, and for one that reads the fill value.
constexpr int64_t kSkipped = -1, kFilled = -2;

// Reads that a lane makes of each row, where the row is long enough.
constexpr int kReadsPerLane = 2;

template <class T>
struct DotsJob {
  const T *a, *b;
  Integers a_rows, b_rows;
  Widened<T>* out;
  TieArrays<T> ties;
  int64_t a_count, b_count, width, channels;
  uint64_t count;
  uint32_t lane_bits;
  bool has_fill;
  Pack<kVectorBytes> fill;
  Indexer<uint64_t, kArrays> products;
};

// Each lane finds the rows of one product. The lanes of a group then work through their products
// together, kAtOnce at a time, and each reads kCount columns of them.
template <class T, int kCount, bool kHasTies, int kAtOnce>
__global__ void __launch_bounds__(kBlockThreads, kHasTies ? 3 : 5)
    dot_rows(const __grid_constant__ DotsJob<T> job) {
  using S = Widened<T>;
  using Values = Elements<T, kCount>;
  const LaneGroups threads(job.lane_bits);
  const uint64_t product = uint64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  const auto at = job.products(min(product, job.count - 1));
  const int64_t a_row = job.a_rows[at[kARows]], b_row = job.b_rows[at[kBRows]];
  int64_t own_a = at[kA] + a_row * job.width;
  const int64_t own_b = at[kB] + b_row * job.width;
  if (a_row >= job.a_count) own_a = job.has_fill ? kFilled : kSkipped;
  if (a_row < 0 || uint64_t(b_row) >= uint64_t(job.b_count)) own_a = kSkipped;
  const S own_weight =
      kHasTies ? static_cast<const S*>(job.ties.weights)[min(product, job.count - 1)] : 0;
  S own_sum = 0;

  for (uint32_t first = 0; first < threads.lanes; first += kAtOnce) {
    int64_t a[kAtOnce], b[kAtOnce];
    S weights[kAtOnce], sums[kAtOnce] = {};
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      a[u] = __shfl_sync(kFullWarp, own_a, first + u, threads.lanes);
      b[u] = __shfl_sync(kFullWarp, own_b, first + u, threads.lanes);
      if (kHasTies) weights[u] = __shfl_sync(kFullWarp, own_weight, first + u, threads.lanes);
      if (u >= threads.lanes) a[u] = kSkipped;
    }
#pragma unroll(kAtOnce == 1 ? 2 : 1)
    for (int64_t channel = threads.lane * kCount; channel < job.channels;
         channel += threads.lanes * kCount) {
      Values x[kAtOnce], y[kAtOnce] = {}, tie_x[kAtOnce] = {}, tie_y[kAtOnce] = {};
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        x[u].parts[0] = job.fill.template prefix<kCount * sizeof(T)>();
        if (a[u] >= 0) x[u].load(job.a + a[u] + channel);
        if (a[u] != kSkipped) y[u].load(job.b + b[u] + channel);
        if (kHasTies && a[u] >= 0) {
          tie_x[u].load(job.ties.at_senders + a[u] + channel);
          tie_y[u].load(job.ties.at_receivers + b[u] + channel);
        }
      }
#pragma unroll
      for (int u = 0; u < kAtOnce; ++u) {
        if (a[u] == kSkipped) continue;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          if (!kHasTies || job.ties.is_tie(tie_x[u][i], tie_y[u][i], weights[u]))
            sums[u] = fma(x[u][i], y[u][i], sums[u]);
        }
      }
    }
    for (uint32_t distance = threads.lanes / 2; distance > 0; distance /= 2) {
      for (S& sum : sums) sum += __shfl_xor_sync(kFullWarp, sum, distance);
    }
#pragma unroll
    for (int u = 0; u < kAtOnce; ++u) {
      if (threads.lane == first + u) own_sum = sums[u];
    }
  }
  if (product < job.count) job.out[product] = own_sum;
}

template <class T, int kCount>
cudaError_t launch_dots(const Dots& problem, cudaStream_t stream) {
  const auto products = Layout<kArrays>::of(problem.out.shape, [&](int axis) {
    const auto in_table = [&](const Array& table) {
      return axis == problem.row_axis ? 0 : table.shape.broadcast_stride(axis);
    };
    return std::array{in_table(problem.a), in_table(problem.b),
                      problem.a_rows.shape.broadcast_stride(axis),
                      problem.b_rows.shape.broadcast_stride(axis)};
  });
  if (!products.fits()) return cudaErrorNotSupported;
  const int64_t channels = problem.a.shape[0];
  const int lane_bits = lane_bits_for(ceil_div(channels, kCount * kReadsPerLane), kWarpSize);
  const DotsJob<T> job{.a = elements_of<T>(problem.a),
                       .b = elements_of<T>(problem.b),
                       .a_rows = Integers(problem.a_rows),
                       .b_rows = Integers(problem.b_rows),
                       .out = reinterpret_cast<Widened<T>*>(problem.out.data),
                       .ties = TieArrays<T>(problem.ties),
                       .a_count = problem.a.shape[problem.row_axis],
                       .b_count = problem.b.shape[problem.row_axis],
                       .width = problem.a.shape.stride(problem.row_axis),
                       .channels = channels,
                       .count = uint64_t(products.count()),
                       .lane_bits = uint32_t(lane_bits),
                       .has_fill = problem.fill.has_value(),
                       .fill = problem.fill.value_or(Pack<kVectorBytes>{}),
                       .products = Indexer<uint64_t, kArrays>(products)};
  auto* const kernel = problem.ties     ? dot_rows<T, kCount, true, 2>
                       : lane_bits == 0 ? dot_rows<T, kCount, false, 1>
                                        : dot_rows<T, kCount, false, 2>;
  return launch(kernel, {ceil_div(products.count(), kBlockThreads)}, stream, job);
}

}  // namespace

cudaError_t row_dots(const Dots& problem, cudaStream_t stream) {
  return dispatch_float(problem.a.dtype, [&]<class T>(T) {
    return problem.a.shape[0] * sizeof(T) % kVectorBytes == 0
               ? launch_dots<T, kVectorBytes / sizeof(T)>(problem, stream)
               : launch_dots<T, 1>(problem, stream);
  });
}

}  // namespace gpuops::graph
