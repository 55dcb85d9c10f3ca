// The elementwise engine: writes an operation's result over broadcast inputs, a vector at a time.
#pragma once

#include "core/launch.cuh"
#include "kernels/broadcast.cuh"

namespace gpuops {
namespace elementwise_detail {

// Two vectors a thread keep DRAM busy at full occupancy.
constexpr int kUnroll = 2;

template <class Op, class Reader>
__global__ void __launch_bounds__(kBlockThreads) map(Op op, Reader reader, std::byte* out) {
  using Offset = decltype(reader.count());
  constexpr Offset kWidth = sizeof(typename Reader::Result);
  const auto first_element = [](int step) {
    return FlatTiling<kUnroll>::item<Offset>(blockIdx.x, threadIdx.x, step) * Reader::kLanes;
  };
  typename Reader::Packs packs[kUnroll];
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    if (first_element(i) >= reader.count()) break;
    packs[i] = reader.start(first_element(i));
  }
  const auto prepared = [&] {
    if constexpr (requires { op.prepare(); }) {
      return op.prepare();
    } else {
      return op;
    }
  }();
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    const Offset at = first_element(i);
    if (at >= reader.count()) break;
    reader.finish(at, packs[i], prepared).store_up_to(out + at * kWidth, (reader.count() - at) * kWidth);
  }
}

}  // namespace elementwise_detail

// Each input has the dtype that the operation names for it, and `out` is their broadcast. If the
// operation has `prepare()`, each thread calls that once and applies what it returns.
template <class Op, class... Arrays>
cudaError_t elementwise(const Op& op, const Array& out, cudaStream_t stream, const Arrays&... inputs) {
  const auto run = [&]<class Reader>(const Reader& reader) {
    const int64_t vectors = ceil_div<int64_t>(reader.count(), Reader::kLanes);
    return launch(elementwise_detail::map<Op, Reader>, {FlatTiling<elementwise_detail::kUnroll>::blocks(vectors)}, stream, op, reader, out.data);
  };
  return dispatch_reader<typename Op::Signature>(out.shape, run, inputs...);
}

}  // namespace gpuops
