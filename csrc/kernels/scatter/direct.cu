// The two strategies in which no entries are combined, so that each writes its own row or nothing.
// Either all name different rows, or only the last that names a row counts.
#include "core/status.h"
#include "kernels/scatter/columns.cuh"
#include "kernels/scatter/entries.cuh"

namespace gpuops::scatter {
namespace {

constexpr int kUnroll = 4;

template <class Reduce>
struct DirectJob {
  UpdateRows<typename Reduce::Term> rows;
  Output<Reduce> out;
  uint32_t lane_bits;
  bool has_runs;
  // If given, one more than the last entry of each output row, or 0. Threads then take rows.
  const uint32_t* winners;
  uint32_t places;  // Entries, or those rows.
  Divisor<uint32_t> strips, tiles;
  Entries<uint32_t> entries;
  Indexer<uint64_t, 2> batches;
};

// A block takes a tile of the entries and a strip of the columns, in one batch.
template <class Reduce, Columns kColumns>
__global__ void __launch_bounds__(kBlockThreads)
    write_entries(const __grid_constant__ DirectJob<Reduce> job) {
  using Lane = LaneColumns<Reduce, kColumns>;
  constexpr uint32_t kNone = kOutside<uint32_t>;
  const LaneGroups threads(job.lane_bits);
  const auto [rest, strip] = job.strips.divide(blockIdx.x);
  const auto [batch, tile] = job.tiles.divide(rest);
  const auto origin = job.batches(batch);
  const Lane lane(strip, threads, job.rows.width);
  const uint32_t last = job.places - 1;
  const auto place = [&](int u) { return (tile * kUnroll + u) * threads.groups + threads.group; };

  uint32_t places[kUnroll], keys[kUnroll], rows[kUnroll];
  for (int u = 0; u < kUnroll; ++u) places[u] = min(place(u), last);
  if (!Reduce::kIsCommutative && job.winners) {
    for (int u = 0; u < kUnroll; ++u) {
      const uint32_t winner = job.winners[places[u]];
      keys[u] = winner == 0 ? kNone : places[u];
      rows[u] = job.entries.offsets(max(winner, 1u) - 1)[kUpdate];
    }
  } else {
    job.entries.template read<false, int>(places, keys, [&](const auto& found, const auto&) {
      for (int u = 0; u < kUnroll; ++u) rows[u] = found[u];
    });
  }
  if (!Reduce::kIsCommutative && job.has_runs) {
    uint32_t next_keys[kUnroll];
    for (int u = 0; u < kUnroll; ++u) places[u] = min(place(u) + 1, last);
    job.entries.template read<false, int>(places, next_keys, [](const auto&...) {});
    for (int u = 0; u < kUnroll; ++u) {
      if (place(u) < last && keys[u] == next_keys[u]) keys[u] = kNone;
    }
  }

  const auto target = [&](int u) { return origin[0] + keys[u] * job.rows.width; };
  typename Lane::Values values[kUnroll] = {};
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    if (place(u) > last) keys[u] = kNone;
    if (keys[u] == kNone) continue;
    lane.load(job.rows.at(rows[u], lane.first) + origin[1], job.rows.column_stride, values[u]);
    lane.prefetch(job.out, target(u));
  }
#pragma unroll
  for (int u = 0; u < kUnroll; ++u) {
    if (keys[u] == kNone) continue;
    typename Lane::Totals totals;
    totals.clear();
    totals.append(job.out.reduction, values[u]);
    lane.write(job.out, target(u), totals);
  }
}

template <class Reduce, Columns kColumns>
cudaError_t launch_direct(const Job& job, Reduce reduction, const RowLayout& layout,
                          const uint32_t* winners) {
  const int64_t places = winners ? job.outputs() / layout.width : layout.entries.count();
  const Strips strips(layout.width, columns_per_lane<typename Reduce::Term>(kColumns), 1,
                      kBlockThreads);
  const int64_t tiles = ceil_div(places, kUnroll * strips.groups());
  DirectJob<Reduce> direct{.rows = {job, layout},
                           .out = {job, reduction},
                           .lane_bits = uint32_t(strips.lane_bits),
                           .has_runs = job.is_sorted() && !winners,
                           .winners = winners,
                           .places = uint32_t(places),
                           .strips = Divisor<uint32_t>(strips.count),
                           .tiles = Divisor<uint32_t>(tiles),
                           .entries = {job, layout},
                           .batches = Indexer<uint64_t, 2>(layout.batches)};
  // A row that is overwritten need not be read first.
  if (job.reduction == Reduction::kLast) direct.out.has_operand = false;
  return launch(write_entries<Reduce, kColumns>, {layout.batches.count() * tiles * strips.count},
                job.stream, direct);
}

cudaError_t write_rows(const Job& job, const RowLayout& layout, const uint32_t* winners) {
  if (!job.has_operand()) GPUOPS_TRY(job.clear_output());
  return dispatch_reduction(job, [&]<class Reduce>(Reduce reduction) {
    auto* const launch_variant = layout.has_vectors(job.dtype.bytes)
                                     ? launch_direct<Reduce, Columns::kVector>
                                 : layout.width == 1 ? launch_direct<Reduce, Columns::kSingle>
                                                     : launch_direct<Reduce, Columns::kStrided>;
    return launch_variant(job, reduction, layout, winners);
  });
}

// The first blocks take the last entries, so that most others see that they have lost, and make no
// atomic. Of a warp's entries for one row only the last makes one, so that no row is a bottleneck.
__global__ void __launch_bounds__(kBlockThreads)
    find_winners(const __grid_constant__ Entries<uint32_t> entries, uint32_t* winners) {
  uint32_t numbers[kUnroll], keys[kUnroll], seen[kUnroll];
  for (int u = 0; u < kUnroll; ++u) {
    const uint32_t from_end = FlatTiling<kUnroll>::item<uint32_t>(blockIdx.x, threadIdx.x, u);
    numbers[u] = entries.count - 1 - min(from_end, entries.count - 1);
  }
  entries.read<false, int>(numbers, keys, [](const auto&...) {});
  for (int u = 0; u < kUnroll; ++u)
    seen[u] = keys[u] == kOutside<uint32_t> ? ~0u : __ldcg(winners + keys[u]);
  for (int u = 0; u < kUnroll; ++u) {
    const bool may_win = seen[u] <= numbers[u];
    const uint32_t contenders = __ballot_sync(kFullWarp, may_win);
    if (may_win && __ffs(__match_any_sync(contenders, keys[u])) - 1 == threadIdx.x % kWarpSize)
      atomicMax(winners + keys[u], numbers[u] + 1);
  }
}

}  // namespace

cudaError_t write_directly(const Job& job) { return write_rows(job, RowLayout(job), nullptr); }

cudaError_t write_winners(const Job& job, Scratch scratch) {
  const RowLayout layout(job);
  const Entries<uint32_t> entries(job, layout);
  const int64_t rows = job.outputs() / layout.width;
  uint32_t* const winners = scratch.take<uint32_t>(rows);
  GPUOPS_TRY(cudaMemsetAsync(winners, 0, rows * sizeof(uint32_t), job.stream));
  GPUOPS_TRY(launch(find_winners, {FlatTiling<kUnroll>::blocks(entries.count)}, job.stream, entries,
                    winners));
  return write_rows(job, layout, winners);
}

}  // namespace gpuops::scatter
