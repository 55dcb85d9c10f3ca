// A group of lanes adds up a bag on its own.
#include "kernels/scatter/short_runs.h"
#include "kernels/scatter/strip.cuh"

namespace gpuops {
namespace {

constexpr int kUnroll = 4;

template <class T>
struct BagSum {
  const T* updates;
  Output<T> out;
  int64_t width;
  uint32_t lane_bits, bags, length;
  Offsets<uint32_t, kOperands> entry_strides;
  Divisor<uint32_t> strips, blocks;
  Entries<uint32_t> entries;
  Indexer<uint64_t, 2> batches;
};

template <class T, Columns kColumns>
__global__ void __launch_bounds__(kBlockThreads) sum_bags(const __grid_constant__ BagSum<T> job) {
  using Lane = Strip<T, kColumns>;
  const Lookup<uint32_t>& lookup = job.entries.lookup;
  const LaneGroups threads(job.lane_bits);
  const auto [rest, strip] = job.strips.divide(blockIdx.x);
  const auto [batch, block] = job.blocks.divide(rest);
  const uint32_t bag = block * threads.groups + threads.group;
  if (bag >= job.bags) return;
  const auto origin = job.batches(batch);
  const Lane lane(strip, threads, job.width);
  const T* const updates = job.updates + origin[1] + lane.first;
  const Offsets<uint32_t, kOperands> first[] = {job.entries.offsets(bag * job.length)};

  typename Lane::Sums sums;
  sums.clear();
  for (uint32_t entry = 0; entry < job.length; entry += kUnroll) {
    Offsets<uint32_t, kOperands> at[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      for (int i = 0; i < kOperands; ++i)
        at[u].of[i] = first[0][i] + lesser(entry + u, job.length - 1) * job.entry_strides[i];
    }
    uint32_t rows[kUnroll];
    Sum<T> scales[kUnroll];
    typename Lane::Values values[kUnroll];
    lookup.read(at, rows, scales);
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      values[u] = Lane::filled(lookup.fill);
      if (rows[u] < lookup.kFilled) lane.load(updates + rows[u] * job.width, 1, values[u]);
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (entry + u < job.length && rows[u] != lookup.kSkipped) sums.add(values[u], scales[u]);
    }
  }
  uint32_t key[1];
  job.entries.read_keys(first, key);
  if (key[0] != kOutside<uint32_t>) lane.write(job.out, origin[0] + key[0] * job.width, sums);
}

ScatterJob::Axis run_of(const RowLayout& layout) {
  return layout.entries[0].strides[kOut] == 0 ? layout.entries[0] : ScatterJob::Axis{};
}

template <class T, Columns kColumns>
cudaError_t run(const ScatterJob& job, const RowLayout& layout) {
  const Strips strips(layout.width, columns_per_lane<T>(kColumns));
  const ScatterJob::Axis run = run_of(layout);
  const int64_t bags = layout.entries.count() / run.size;
  const int64_t blocks = ceil_div(bags, strips.groups());
  BagSum<T> sum{.updates = reinterpret_cast<const T*>(job.updates.data),
                .out = {reinterpret_cast<T*>(job.out.data), job.accumulates()},
                .width = layout.width,
                .lane_bits = uint32_t(strips.lane_bits),
                .bags = uint32_t(bags),
                .length = uint32_t(run.size),
                .strips = Divisor<uint32_t>(strips.count),
                .blocks = Divisor<uint32_t>(blocks),
                .entries = {job, layout},
                .batches = Indexer<uint64_t, 2>(layout.batches)};
  std::ranges::copy(run.strides, sum.entry_strides.of);
  return launch(sum_bags<T, kColumns>, {layout.batches.count() * blocks * strips.count}, job.stream,
                sum);
}

}  // namespace

bool has_short_bags(const ScatterJob& job, const RowLayout& layout) {
  // A long run is better shared out, unless there are enough to fill a GPU.
  constexpr int64_t kShortRun = 64, kManyBytes = 2 << 20;
  return job.method == ScatterMethod::kPresortedComplete && job.weighted &&
         job.out.shape[job.axis] == 1 && layout.column_stride == 1 &&
         (run_of(layout).size <= kShortRun || job.out.bytes() >= kManyBytes);
}

cudaError_t sum_bags(const ScatterJob& job, const RowLayout& layout) {
  return dispatch_summable(job.dtype, [&]<class T>(T) {
    return layout.has_vectors(sizeof(T)) ? run<T, Columns::kVector>(job, layout)
                                         : run<T, Columns::kStrided>(job, layout);
  });
}

}  // namespace gpuops
