// Counts true elements along an axis that is not innermost, a vector of columns at a time.
#pragma once

#include "kernels/reduce/tally.cuh"

namespace gpuops::reduce::columns {

constexpr int kUnroll = 4;
constexpr int kBlocksPerMultiprocessor = 8;
constexpr int kMaxMerged = 1024;
// Steps that a byte can count.
constexpr int kMaxByteSteps = 255 / kUnroll * kUnroll;

// A byte for each element of the vectors at `at`, `at + step` and so on, up to `end`.
// kAligned promises that all three are multiples of the elements, and kIsShort that there are few
// steps.
template <int kBytes, bool kAligned, bool kIsShort, class Offset>
__device__ auto count_down(const Source<Offset>& source, const Truth& truth, Offset at, Offset end,
                           Offset step) {
  constexpr int kElements = kVectorBytes / kBytes;
  Pack<kElements> sums{};
  for (; at < end; at += kUnroll * step) {
    Window<kVectorBytes> windows[kUnroll];
    const auto elements = [&](int u) {
      if (at + u * step >= end) return 0;
      return kAligned ? kElements : int(min<Offset>(end - at - u * step, kElements));
    };
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const Offset offset = (at + u * step) * kBytes;
      if constexpr (kAligned) {
        if (elements(u) > 0) windows[u].low = Pack<kVectorBytes>::load(source.data() + offset);
      } else {
        windows[u] = source.template fetch<kVectorBytes>(offset, 0, elements(u) * kBytes);
      }
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if ((kAligned || kIsShort) && elements(u) == 0) break;
      Pack<kElements> bools =
          truth.of<kBytes>(kAligned ? windows[u].low : windows[u].template aligned<kBytes>());
      if (elements(u) < kElements) bools.blend({}, elements(u), kElements);
      for (int i = 0; i < bools.kWords; ++i) sums.words[i] += bools.words[i];
    }
  }
  return sums;
}

// A thread counts one vector of columns down a piece of the axis. Narrow rows are taken `fold` at a
// time, as one row that spans the block, and their counts are added up at the end.
template <class Offset>
struct ColumnCount {
  Source<Offset> source;
  Truth truth;
  Tally<Offset> tally;
  Offset inner, matrix_size, piece_size;  // In elements.
  uint32_t fold, strip_width;
  Divisor<Offset> merged;  // Neighbouring columns that belong to one result.
  Divisor<uint32_t> strips, pieces;
};

template <int kBytes, bool kAligned, class Offset>
__global__ void __launch_bounds__(kBlockThreads) count_in_columns(ColumnCount<Offset> job) {
  constexpr int kElements = kVectorBytes / kBytes;
  const auto [matrix_piece, strip] = job.strips.divide(blockIdx.x);
  const auto [matrix, piece] = job.pieces.divide(matrix_piece);
  const Offset row_size = job.inner * job.fold, first_column = Offset{strip} * job.strip_width;
  const uint32_t width = min<Offset>(row_size - first_column, job.strip_width),
                 column = threadIdx.x * kElements;
  const Offset origin = matrix * job.matrix_size,
               end = origin + min<Offset>((piece + 1) * job.piece_size, job.matrix_size);

  uint32_t* const counts = reinterpret_cast<uint32_t*>(dynamic_shared_memory());
  // One spare word for each element's worth keeps neighbouring threads in different banks.
  const auto count_of = [&](uint32_t i) -> uint32_t& { return counts[i + i / kWarpSize]; };
  if (column < width) {
    for (int i = 0; i < kElements; ++i) count_of(column + i) = 0;
    for (Offset at = origin + piece * job.piece_size + first_column + column; at < end;) {
      const Offset stop =
          (end - at) / kMaxByteSteps < row_size ? end : at + kMaxByteSteps * row_size;
      const Pack<kElements> sums =
          count_down<kBytes, kAligned, false>(job.source, job.truth, at, stop, row_size);
      at = stop;
#pragma unroll
      for (int i = 0; i < kElements; ++i) count_of(column + i) += sums.template get<uint8_t>(i);
    }
  }
  __syncthreads();
  const uint32_t results = width / job.fold;
  for (uint32_t rows = job.fold; rows > 1; rows = ceil_div(rows, 2)) {
    for (uint32_t i = threadIdx.x; i < rows / 2 * results; i += blockDim.x)
      count_of(i) += count_of(i + ceil_div(rows, 2) * results);
    __syncthreads();
  }
  if (job.merged.value() == 1) {
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < results; i += blockDim.x)
      job.tally.report(matrix * job.inner + first_column + i, count_of(i));
    return;
  }
  const int merged = job.merged.value(), skew = job.merged.divide(first_column).remainder;
  for (int i = threadIdx.x * merged - skew; i < int(results); i += blockDim.x * merged) {
    const uint32_t first = max(i, 0);
    uint32_t sum = count_of(first);
#pragma unroll 1
    for (int next = first + 1; next < min<int>(i + merged, results); ++next) sum += count_of(next);
    job.tally.report(matrix * job.inner + first_column + first, sum);
  }
}

template <int kBytes, bool kAligned, class Offset>
cudaError_t count_columns(const Array& x, Truth truth, const ReducedAxis& axis, Tally<Offset> tally,
                          cudaStream_t stream) {
  constexpr int64_t kElements = kVectorBytes / kBytes, kBlockWidth = kBlockThreads * kElements;
  // Each thread should take several steps, to repay the sums at the end.
  constexpr int64_t kMinSteps = 8 * kUnroll;
  const int64_t fold =
      clamp<int64_t>(min(kBlockWidth / axis.inner, axis.size / kUnroll), 1, kBlockWidth);
  const int64_t row_size = axis.inner * fold, rows = ceil_div(axis.size, fold),
                strips = ceil_div(row_size, kBlockWidth);
  const int64_t strip_width = round_up(ceil_div(row_size, strips), kElements);
  const int threads = round_up<int>(strip_width / kElements, kWarpSize);
  const int64_t wanted = clamp<int64_t>(
      kBlocksPerMultiprocessor * device_limits().multiprocessors / (axis.outer * strips), 1,
      ceil_div(rows, kMinSteps));
  const int64_t rows_per_piece =
      min<int64_t>(round_up(ceil_div(rows, wanted), kUnroll), (int64_t{1} << 31) / fold);
  const int64_t pieces = ceil_div(rows, rows_per_piece);
  // Adding these up first spares atomics, as long as a thread has few to add and they cannot
  // overflow.
  const bool merges = axis.results[0].strides[0] == 0 && axis.results[0].size <= kMaxMerged &&
                      rows_per_piece * fold * kMaxMerged <= UINT32_MAX;
  const int64_t merged = merges ? axis.results[0].size : 1;
  GPUOPS_TRY(tally.prepare(pieces > 1, stream));
  const ColumnCount<Offset> job{.source = Source<Offset>(x),
                                .truth = truth,
                                .tally = tally,
                                .inner = Offset(axis.inner),
                                .matrix_size = Offset(axis.size * axis.inner),
                                .piece_size = Offset(min(rows_per_piece, rows) * row_size),
                                .fold = uint32_t(fold),
                                .strip_width = uint32_t(strip_width),
                                .merged = Divisor<Offset>(merged),
                                .strips = Divisor<uint32_t>(ceil_div(row_size, strip_width)),
                                .pieces = Divisor<uint32_t>(pieces)};
  const int64_t shared_bytes = (strip_width + strip_width / kWarpSize + 1) * sizeof(uint32_t);
  return launch(count_in_columns<kBytes, kAligned, Offset>,
                {axis.outer * pieces * job.strips.value(), threads, shared_bytes}, stream, job);
}

// For a short axis: a thread counts one vector of the results, which lie in order.
template <int kBytes, bool kAligned, class Offset>
__global__ void __launch_bounds__(kBlockThreads)
    count_results(Source<Offset> source, Truth truth, Tally<Offset> tally, Offset results,
                  Offset size, Divisor<Offset> inner) {
  constexpr int kElements = kVectorBytes / kBytes;
  const Offset first = FlatTiling<1>::item<Offset>(blockIdx.x, threadIdx.x, 0) * kElements;
  if (first >= results) return;
  const auto [matrix, column] = inner.divide(first);
  const Offset step = inner.value(), origin = matrix * size * step, end = origin + size * step;
  Pack<kElements> counts =
      count_down<kBytes, kAligned, true>(source, truth, origin + column, end, step);
  if (const Offset own = step - column; !kAligned && own < kElements && first + own < results) {
    // The later elements start the next matrix.
    counts.blend(count_down<kBytes, kAligned, true>(
                     source, truth, end - own, end + (size - 1) * step + kElements - own, step),
                 own, kElements);
  }
  tally.report_all(first, counts, results - first);
}

template <int kBytes>
bool has_short_axis(const ReducedAxis& axis, const Array& out) {
  // With fewer results, a longer axis is better shared among threads.
  constexpr int64_t kElements = kVectorBytes / kBytes, kManyVectors = 1 << 17;
  const int64_t results = axis.outer * axis.inner;
  return results == out.shape.count() && axis.inner >= 2 * kElements &&
         axis.size <= (results >= kManyVectors * kElements ? kMaxByteSteps : 4 * kUnroll);
}

template <int kBytes, bool kAligned, class Offset>
cudaError_t count_short_axis(const Array& x, Truth truth, const ReducedAxis& axis,
                             Tally<Offset> tally, cudaStream_t stream) {
  const int64_t results = axis.outer * axis.inner;
  return launch(count_results<kBytes, kAligned, Offset>,
                {FlatTiling<1>::blocks(ceil_div(results, kVectorBytes / kBytes))}, stream,
                Source<Offset>(x), truth, tally, results, axis.size, Divisor<Offset>(axis.inner));
}

}  // namespace gpuops::reduce::columns
