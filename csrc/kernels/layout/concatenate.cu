// The flat output is tiled in vectors, each put together from the parts that it spans. A thread's
// vectors lie a whole number of rows apart, so it finds their parts once for all of them.
#include "core/dispatch.h"
#include "core/launch.cuh"
#include "core/source.h"
#include "kernels/layout/layout.h"

namespace gpuops::layout {
namespace {

// Parts travel as kernel parameters, and a long list of them slows the launch.
constexpr int kFewParts = 16;
constexpr int kManyRowsUnroll = 4;

template <class Offset, int kCapacity>
struct Concatenation {
  std::byte* out;
  Offset out_bytes, rows;
  Offset step_bytes, step_rows;  // Between a thread's vectors.
  Divisor<Offset> row_bytes, period;
  uint32_t count;
  uint32_t repeats[ceil_div(kCapacity, 32)];  // A bit for each part.
  Offset starts[kCapacity + 1];               // In a row of the output, in bytes.
  const std::byte* parts[kCapacity];
};

// kAlignment divides the width of every part.
template <class Offset, int kCapacity, int kUnroll, int kAlignment, bool kAnyRepeats>
__global__ void __launch_bounds__(kBlockThreads, kUnroll > 1 ? 4 : 8)
    join(Concatenation<Offset, kCapacity> job) {
  const Offset first = FlatTiling<1>::item<Offset>(blockIdx.x, threadIdx.x, 0) * kVectorBytes;
  if (first >= job.step_bytes) return;
  const auto place = job.row_bytes.divide(first);
  uint32_t part = partition_point(job.count - 1,
                                  [&](uint32_t i) { return job.starts[i + 1] <= place.remainder; });
  Offset row = place.quotient, column = place.remainder - job.starts[part];

  Pack<kVectorBytes> vectors[kUnroll]{};
  const auto width = [&] { return job.starts[part + 1] - job.starts[part]; };
  const auto repeats = [&] { return kAnyRepeats && job.repeats[part / 32] >> part % 32 & 1; };
  const auto offset = [&](int i) {
    const Offset out_row = row + i * job.step_rows;
    return (repeats() ? job.period.divide(out_row).remainder : out_row) * width() + column;
  };
  const auto exists = [&](int i) { return row + i * job.step_rows < job.rows; };
  const auto advance = [&](int bytes) {
    if ((column += bytes) < width()) return;
    column = 0;
    if (++part == job.count) part = 0, ++row;
  };
  if constexpr (kAlignment >= 4) {
#pragma unroll
    for (int unit = 0; unit < kVectorBytes / kAlignment; ++unit) {
#pragma unroll
      for (int i = 0; i < kUnroll; ++i) {
        if (exists(i)) vectors[i].set(unit, Pack<kAlignment>::load(job.parts[part] + offset(i)));
      }
      advance(kAlignment);
    }
  } else {
#pragma unroll 1
    for (int begin = 0; begin < kVectorBytes;) {
      const int end = begin + min<Offset>(width() - column, kVectorBytes - begin);
      const Source<Offset> source(job.parts[part],
                                  (repeats() ? job.period.value() : job.rows) * width());
      // Rows ascend unless they repeat. With one test for them all, no register is spilled.
      bool has_vectors = true;
      for (int i = kAnyRepeats ? 0 : kUnroll - 1; i < kUnroll; ++i)
        has_vectors &= source.has_vectors_up_to(offset(i) + end - begin);
      const auto take = [&](auto fetch) {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) vectors[i].blend(fetch(i).aligned(), begin, kVectorBytes);
      };
      if (has_vectors) {
        take([&](int i) {
          return source.template fetch_from_vectors<kVectorBytes>(offset(i) - begin, begin, end);
        });
      } else {
        take([&](int i) {
          return source.template fetch<kVectorBytes>(offset(i) - begin, begin, exists(i) ? end : 0);
        });
      }
      advance(end - begin);
      begin = end;
    }
  }
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    const Offset at = first + i * job.step_bytes;
    if (at < job.out_bytes) vectors[i].store_up_to(job.out + at, job.out_bytes - at);
  }
}

template <class Offset, int kCapacity, int kUnroll>
cudaError_t launch_join(const Concatenated& joined, int64_t step_rows, const Array& out,
                        cudaStream_t stream) {
  const int64_t row_bytes = out.bytes() / joined.rows;
  Concatenation<Offset, kCapacity> job{out.data,
                                       Offset(out.bytes()),
                                       Offset(joined.rows),
                                       Offset(step_rows * row_bytes),
                                       Offset(step_rows),
                                       Divisor<Offset>(row_bytes),
                                       Divisor<Offset>(max<int64_t>(joined.period, 1)),
                                       uint32_t(joined.parts.size())};
  int64_t widths = 0;
  for (uint32_t i = 0; i < job.count; ++i) {
    const Concatenated::Part& part = joined.parts[i];
    job.repeats[i / 32] |= uint32_t{part.repeats} << i % 32;
    job.parts[i] = part.data;
    job.starts[i + 1] = job.starts[i] + part.row_bytes;
    widths |= part.row_bytes;
  }
  const Grid grid{FlatTiling<1>::blocks(ceil_div<int64_t>(job.step_bytes, kVectorBytes))};
  const int alignment = alignment_of(widths);
  return dispatch_bool(joined.period != 0, [&]<bool kAnyRepeats>() {
    auto* kernel = join<Offset, kCapacity, kUnroll, 1, kAnyRepeats>;
    if (alignment >= 4) kernel = join<Offset, kCapacity, kUnroll, 4, kAnyRepeats>;
    if (alignment == kVectorBytes)
      kernel = join<Offset, kCapacity, kUnroll, kVectorBytes, kAnyRepeats>;
    return launch(kernel, grid, stream, job);
  });
}

}  // namespace

cudaError_t concatenate(const Concatenated& joined, const Array& out, cudaStream_t stream) {
  const int64_t rows = joined.rows, row_bytes = out.bytes() / rows;
  // After this many rows, the output's alignment repeats.
  const int64_t cycle = kVectorBytes / alignment_of(row_bytes);
  const bool has_many_rows = rows >= 4 * kManyRowsUnroll * cycle && out.bytes() >= (1 << 20);
  const int64_t step_rows = has_many_rows ? round_up(ceil_div(rows, kManyRowsUnroll), cycle) : rows;
  return dispatch_offset({out.bytes() + out.bytes() / 4}, [&]<class Offset>() {
    return dispatch_bool(joined.parts.size() <= kFewParts, [&]<bool kAreFew>() {
      constexpr int kCapacity = kAreFew ? kFewParts : kMaxConcatenated;
      return has_many_rows
                 ? launch_join<Offset, kCapacity, kManyRowsUnroll>(joined, step_rows, out, stream)
                 : launch_join<Offset, kCapacity, 1>(joined, step_rows, out, stream);
    });
  });
}

}  // namespace gpuops::layout
