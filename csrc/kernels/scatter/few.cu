// The strategy for few entries, whose work lies in wide rows or many batches. Every block sorts the
// entries for itself. Each group of lanes then reduces one strip of one run, in one batch.
#include "core/status.h"
#include "kernels/scatter/columns.cuh"
#include "kernels/scatter/entries.cuh"

namespace gpuops::scatter {
namespace {

constexpr int kUnroll = 4;
// Enough that sorting is a small part of a block's time.
constexpr int kMinRounds = 4, kEntriesPerRound = 8;

template <class Reduce>
struct FewJob {
  UpdateRows<typename Reduce::Term> rows;
  Output<Reduce> out;
  uint32_t lane_bits, rounds;
  uint32_t items;  // Batches times entries times strips. A group takes one item in each round.
  Divisor<uint32_t> strips, count;
  Entries<uint32_t> entries;
  Indexer<uint64_t, 2> batches;
};

struct SortedEntry {
  uint32_t key, row;
  uint32_t run;  // The length of the run that starts at this entry, or 0 if none does.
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

template <class Reduce, Columns kColumns>
__global__ void __launch_bounds__(kBlockThreads)
    reduce_few(const __grid_constant__ FewJob<Reduce> job) {
  using Lane = LaneColumns<Reduce, kColumns>;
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
    const auto* const updates = job.rows.at(0, lane.first) + origin[1];
    const int64_t target = origin[0] + first.key * job.rows.width;
    lane.prefetch(job.out, target);
    typename Lane::Totals totals;
    totals.clear();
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
        if (i + u < first.run) totals.append(job.out.reduction, values[u]);
      }
    }
    lane.write(job.out, target, totals);
  }
}

template <class Reduce, Columns kColumns>
cudaError_t launch_few(const Job& job, Reduce reduction, const RowLayout& layout) {
  const Strips strips(layout.width, columns_per_lane<typename Reduce::Term>(kColumns));
  const int64_t count = layout.entries.count(),
                items = layout.batches.count() * count * strips.count;
  const int64_t all_rounds = ceil_div(items, strips.groups());
  const int64_t rounds = clamp<int64_t>(all_rounds / (8 * device_limits().multiprocessors + 1), 1,
                                        kMinRounds + count / kEntriesPerRound);
  const FewJob<Reduce> few{.rows = {job, layout},
                           .out = {job, reduction},
                           .lane_bits = uint32_t(strips.lane_bits),
                           .rounds = uint32_t(rounds),
                           .items = uint32_t(items),
                           .strips = Divisor<uint32_t>(strips.count),
                           .count = Divisor<uint32_t>(count),
                           .entries = {job, layout},
                           .batches = Indexer<uint64_t, 2>(layout.batches)};
  if (!job.has_operand()) GPUOPS_TRY(job.clear_output());
  return launch(reduce_few<Reduce, kColumns>, {ceil_div(all_rounds, rounds)}, job.stream, few);
}

}  // namespace

cudaError_t reduce_few_entries(const Job& job) {
  const RowLayout layout(job);
  return dispatch_reduction(job, [&]<class Reduce>(Reduce reduction) {
    return layout.has_vectors(job.dtype.bytes)
               ? launch_few<Reduce, Columns::kVector>(job, reduction, layout)
               : launch_few<Reduce, Columns::kStrided>(job, reduction, layout);
  });
}

}  // namespace gpuops::scatter
