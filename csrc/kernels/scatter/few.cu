// Every block sorts the entries for itself, and its threads then add up runs on their own.
#include "core/status.h"
#include "kernels/scatter/short_runs.h"
#include "kernels/scatter/strip.cuh"

namespace gpuops {
namespace {

constexpr int kUnroll = 4;
// Enough that sorting is a small part of a block's time.
constexpr int kMinRounds = 4, kEntriesPerRound = 8;

template <class T>
struct FewSums {
  UpdateRows<T> rows;
  Output<T> out;
  uint32_t lane_bits, rounds;
  uint32_t items;  // A strip of an entry of a batch.
  Divisor<uint32_t> strips, count;
  Entries<uint32_t> entries;
  Indexer<uint64_t, 2> batches;
};

struct SortedEntry {
  uint32_t key, row;
  uint32_t run;  // Its length, at the first entry of one; else 0.
};

// Collective.
__device__ const SortedEntry* sort_few(const Entries<uint32_t>& entries) {
  __shared__ uint32_t keys[kFewEntries];
  __shared__ SortedEntry sorted[kFewEntries];
  const bool exists = threadIdx.x < entries.count;
  uint32_t key[1], row;
  if (exists) {
    entries.read<false, int>({threadIdx.x}, key, [&](const auto& rows, auto&) { row = rows[0]; });
    keys[threadIdx.x] = key[0];
  }
  __syncthreads();
  if (exists) {
    uint32_t lower = 0, equal = 0, earlier = 0;
    for (uint32_t i = 0; i < entries.count; ++i) {
      lower += keys[i] < key[0];
      equal += keys[i] == key[0];
      earlier += keys[i] == key[0] && i < threadIdx.x;
    }
    sorted[lower + earlier] = {key[0], row,
                               earlier == 0 && key[0] != kOutside<uint32_t> ? equal : 0};
  }
  __syncthreads();
  return sorted;
}

template <class T, Columns kColumns>
__global__ void __launch_bounds__(kBlockThreads) sum_few(const __grid_constant__ FewSums<T> job) {
  using Lane = Strip<T, kColumns>;
  const SortedEntry* const sorted = sort_few(job.entries);
  const LaneGroups threads(job.lane_bits);
  for (uint32_t round = 0; round < job.rounds; ++round) {
    const uint32_t item = (blockIdx.x * job.rounds + round) * threads.groups + threads.group;
    if (item >= job.items) return;
    const auto [rest, strip] = job.strips.divide(item);
    const auto [batch, place] = job.count.divide(rest);
    const SortedEntry first = sorted[place];
    if (first.run == 0) continue;
    const auto origin = job.batches(batch);
    const Lane lane(strip, threads, job.rows.width);
    const T* const updates = job.rows.at(0, lane.first) + origin[1];
    const int64_t target = origin[0] + first.key * job.rows.width;
    lane.prefetch(job.out, target);
    typename Lane::Sums sums;
    sums.clear();
    for (uint32_t i = 0; i < first.run; i += kUnroll) {
      typename Lane::Values values[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        if (i + u < first.run)
          lane.load(updates + sorted[place + i + u].row * job.rows.row_size, job.rows.column_stride,
                    values[u]);
      }
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        if (i + u < first.run) sums.add(values[u], 1);
      }
    }
    lane.write(job.out, target, sums);
  }
}

template <class T, Columns kColumns>
cudaError_t run(const ScatterJob& job, const RowLayout& layout) {
  const Strips strips(layout.width, columns_per_lane<T>(kColumns));
  const int64_t count = layout.entries.count(),
                items = layout.batches.count() * count * strips.count;
  const int64_t all_rounds = ceil_div(items, strips.groups());
  const int64_t rounds = clamp<int64_t>(all_rounds / (8 * device_limits().multiprocessors + 1), 1,
                                        kMinRounds + count / kEntriesPerRound);
  const FewSums<T> sums{.rows = {job, layout},
                        .out = output_of<T>(job),
                        .lane_bits = uint32_t(strips.lane_bits),
                        .rounds = uint32_t(rounds),
                        .items = uint32_t(items),
                        .strips = Divisor<uint32_t>(strips.count),
                        .count = Divisor<uint32_t>(count),
                        .entries = {job, layout},
                        .batches = Indexer<uint64_t, 2>(layout.batches)};
  if (!job.accumulates()) GPUOPS_TRY(job.zero_out());
  return launch(sum_few<T, kColumns>, {ceil_div(all_rounds, rounds)}, job.stream, sums);
}

}  // namespace

bool has_few_entries(const ScatterJob& job, const RowLayout& layout) {
  const int64_t count = layout.entries.count();
  return !job.weighted && count <= kFewEntries &&
         fits_32_bits(layout.batches.count() * count * Strips(layout.width, 1).count);
}

cudaError_t sum_few_entries(const ScatterJob& job, const RowLayout& layout) {
  return dispatch_summable(job.dtype, [&]<class T>(T) {
    return layout.has_vectors(sizeof(T)) ? run<T, Columns::kVector>(job, layout)
                                         : run<T, Columns::kStrided>(job, layout);
  });
}

}  // namespace gpuops
