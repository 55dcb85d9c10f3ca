#include "core/launch.cuh"
#include "kernels/gather/strategies.h"

namespace gpuops {
namespace {

constexpr int kUnroll = 4;

template <class Offset>
struct UnitGather {
  const std::byte* data;
  std::byte* out;
  Indices indices;
  Offset count, step_bytes;
  Divisor<Offset> units_per_item;
  Pack<kVectorBytes> fill;
  Indexer<Offset, 2> items;
};

template <int kBytes, class Offset>
__global__ void __launch_bounds__(kBlockThreads) gather_units(UnitGather<Offset> job) {
  Offset unit[kUnroll], data_at[kUnroll], index_at[kUnroll], positions[kUnroll];
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    unit[i] = FlatTiling<kUnroll>::template item<Offset>(blockIdx.x, threadIdx.x, i);
    const auto [item, part] = job.units_per_item.divide(lesser(unit[i], job.count - 1));
    const auto at = job.items(item);
    data_at[i] = at[GatherJob::kData] + part * kBytes;
    index_at[i] = at[GatherJob::kIndex];
  }
  job.indices.positions(index_at, positions);
  Pack<kBytes> values[kUnroll];
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    for (int word = 0; word < values[i].kWords; ++word)
      values[i].words[word] = job.fill.words[word];
    if (positions[i] != kOutside<Offset>) {
      values[i] = Pack<kBytes>::load(job.data + (data_at[i] + positions[i] * job.step_bytes));
    }
  }
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    if (unit[i] < job.count) values[i].store(job.out + unit[i] * kBytes);
  }
}

}  // namespace

cudaError_t gather_units(const GatherJob& job) {
  const int unit_bytes = alignment_of(job.item_bytes);
  return job.with_offset([&]<class Offset>() {
    const UnitGather<Offset> units{.data = job.data.data,
                                   .out = job.out.data,
                                   .indices = job.indices,
                                   .count = Offset(job.out.bytes() / unit_bytes),
                                   .step_bytes = Offset(job.step_bytes),
                                   .units_per_item = Divisor<Offset>(job.item_bytes / unit_bytes),
                                   .fill = job.fill,
                                   .items = Indexer<Offset, 2>(job.items)};
    return dispatch_width<kVectorBytes / 2>(unit_bytes, [&]<int kBytes>() {
      return launch(gather_units<kBytes, Offset>, {FlatTiling<kUnroll>::blocks(units.count)},
                    job.stream, units);
    });
  });
}

}  // namespace gpuops
