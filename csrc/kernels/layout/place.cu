// The transpose of a strided copy whose view does not overlap itself. Each element of the output
// divides its position by the strides, which finds the one element of the view that lies there.
#include "core/dispatch.h"
#include "core/launch.cuh"
#include "kernels/layout/layout.h"

namespace gpuops::layout {
namespace {

constexpr int kUnroll = 2;

// In elements. Axes that run backwards in the output are turned, to run backwards in the input.
template <class Offset>
struct Placement {
  struct Axis {
    Divisor<Offset> step;
    Offset size, in_stride;
  };

  // One row along the view's innermost axis, which covers `span` elements of the output.
  struct Row {
    Offset out, in, span;
  };

  const std::byte* in;
  std::byte* out;
  Offset count, lowest, in_origin, span;
  int rank;
  Axis axes[kMaxRank];

  // The row that covers this position, if any does; else one that does not.
  __device__ Row row_at(Offset position) const {
    Offset rest = position - lowest, in_row = in_origin;
    bool exists = position >= lowest;
#pragma unroll 1
    for (int i = rank - 1; i > 0; --i) {
      const auto [coordinate, remainder] = axes[i].step.divide(rest);
      exists &= coordinate < axes[i].size;
      in_row += coordinate * axes[i].in_stride;
      rest = remainder;
    }
    return exists ? Row{position - rest, in_row, span} : Row{position + 1, 0, 0};
  }

  template <int kBytes>
  __device__ Pack<kBytes> element(const Row& row, Offset position) const {
    const auto [coordinate, remainder] = axes[0].step.divide(position - row.out);
    if (position - row.out >= row.span || remainder != 0) return {};
    return Pack<kBytes>::load(in + Offset(row.in + coordinate * axes[0].in_stride) * kBytes);
  }
};

template <int kBytes, class Offset>
__global__ void __launch_bounds__(kBlockThreads) place(Placement<Offset> job) {
  constexpr int kElements = kVectorBytes / kBytes;
  const auto first_of = [](int step) {
    return FlatTiling<kUnroll>::item<Offset>(blockIdx.x, threadIdx.x, step) * kElements;
  };
  // All loads start before any vector is put together.
  Pack<kBytes> elements[kUnroll][kElements];
#pragma unroll
  for (int step = 0; step < kUnroll; ++step) {
    const Offset first = first_of(step);
    const auto read = [&](auto row_for) {
#pragma unroll
      for (int i = 0; i < kElements; ++i)
        elements[step][i] = job.template element<kBytes>(row_for(first + i), first + i);
    };
    if (job.span >= kElements) {
      // A row this long can only enter the vector through one of its ends.
      const auto low = job.row_at(first), high = job.row_at(first + kElements - 1);
      read([&](Offset position) { return position >= high.out ? high : low; });
    } else {
      read([&](Offset position) { return job.row_at(position); });
    }
  }
#pragma unroll
  for (int step = 0; step < kUnroll; ++step) {
    const Offset first = first_of(step);
    if (first >= job.count) return;
    Pack<kVectorBytes> vector;
#pragma unroll
    for (int i = 0; i < kElements; ++i) vector.set(i, elements[step][i]);
    vector.store_up_to(job.out + first * kBytes, (job.count - first) * kBytes);
  }
}

}  // namespace

cudaError_t strided_place(const Array& x, const Layout<1>& view, int64_t offset, const Array& out,
                          cudaStream_t stream) {
  if (!view.fits()) return cudaErrorNotSupported;
  return dispatch_offset({x.bytes(), out.bytes()}, [&]<class Offset>() {
    Placement<Offset> job{x.data, out.data, Offset(out.shape.count()), Offset(offset)};
    job.rank = max(view.rank(), 1);
    for (int64_t i = 0, in_stride = 1; i < job.rank; in_stride *= view[i++].size) {
      const int64_t size = view[i].size, stride = view[i].strides[0];
      if (stride < 0) job.lowest += (size - 1) * stride, job.in_origin += (size - 1) * in_stride;
      job.axes[i] = {Divisor<Offset>(max<int64_t>(std::abs(stride), 1)), Offset(size),
                     Offset(stride < 0 ? -in_stride : in_stride)};
    }
    job.span = (view[0].size - 1) * job.axes[0].step.value() + 1;
    return dispatch_width(x.dtype.bytes, [&]<int kBytes>() {
      return launch(place<kBytes, Offset>,
                    {FlatTiling<kUnroll>::blocks(ceil_div<int64_t>(out.bytes(), kVectorBytes))},
                    stream, job);
    });
  });
}

}  // namespace gpuops::layout
