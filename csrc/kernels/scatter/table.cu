// For an output that is a stack of small tables. A block sums a chunk of one table's terms, or of
// several tables that share their indices.
#include "kernels/scatter/table.cuh"

#include "core/status.h"
#include "kernels/scatter/partials.cuh"
#include "kernels/scatter/strategies.h"

namespace gpuops {
namespace {

constexpr int kSharedChannels = 4;

template <class T, class Offset>
struct TableScatter {
  const T* updates;
  Indices indices;
  Output<T> out;
  Partials<Sum<T>> partials;
  Offset tables, terms, terms_per_chunk;
  uint32_t bins, step;
  Divisor<uint32_t> chunks_per_table;
  Indexer<Offset, 2> table_origins;  // To an index and an update.
  Indexer<Offset, 3> term_offsets;   // The same, and to a bin.
};

template <class T, class Offset, int kChannels>
__global__ void __launch_bounds__(kBlockThreads) scatter_in_table(TableScatter<T, Offset> job) {
  using S = Sum<T>;
  const auto [group, chunk] = job.chunks_per_table.divide(blockIdx.x);
  const Offset first_table = Offset{group} * kChannels;
  const Offset index_origin = job.table_origins(first_table)[0];
  const T* updates[kChannels];
  for (int c = 0; c < kChannels; ++c) {
    updates[c] = job.updates + job.table_origins(lesser(first_table + c, job.tables - 1))[1];
  }
  const auto load = [&](const Offset(&positions)[kTableSteps], Terms<S, kChannels>& terms) {
    Offsets<Offset, 3> at[kTableSteps];
    job.term_offsets(positions, at);
    Offset index_at[kTableSteps], rows[kTableSteps];
    T values[kTableSteps][kChannels];
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      index_at[s] = index_origin + at[s][0];
      for (int c = 0; c < kChannels; ++c) values[s][c] = updates[c][at[s][1]];
    }
    job.indices.positions(index_at, rows);
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      terms.bins[s] = rows[s] == kOutside<Offset> ? kNoBin : rows[s] * job.step + at[s][2];
      for (int c = 0; c < kChannels; ++c) terms.values[s][c] = S(values[s][c]);
    }
  };
  const Offset begin = chunk * job.terms_per_chunk;
  const S* table = sum_into_table<S, kChannels>(
      begin, lesser(begin + job.terms_per_chunk, job.terms), job.bins, load);

  const int64_t target = int64_t(first_table) * job.bins;
  const uint32_t count = lesser<Offset>(job.tables - first_table, kChannels) * job.bins;
  if (job.chunks_per_table.value() == 1) {
    for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) job.out.write(target + i, table[i]);
    return;
  }
  using P = Partials<S>;
  S* const row = job.partials.row(blockIdx.x, chunk == 0 ? P::kBegun : P::kContinued);
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) row[i] = table[i];
  if (threadIdx.x == 0) {
    job.partials.target(blockIdx.x, P::kBegun) = chunk == 0 ? target : P::kUnused;
    job.partials.target(blockIdx.x, P::kContinued) = chunk == 0 ? P::kUnused : target;
  }
}

template <class T, class Offset, int kChannels>
cudaError_t run(const ScatterJob& job, const Layout<2>& tables, const Layout<3>& terms,
                Scratch scratch) {
  using S = Sum<T>;
  const int64_t bins = job.out_elements() / tables.count(), width = bins * kChannels;
  const int64_t table_bytes = width * sizeof(S), groups = ceil_div(tables.count(), kChannels);
  const int threads = table_threads(table_bytes);
  // Each block should have more terms than bins to write out.
  const int64_t wanted = lesser(kMostTableBlocks / groups,
                                terms.count() / greater<int64_t>(bins, 2 * kTableSteps * threads));
  const int64_t allowed =
      greater<int64_t>(lesser(wanted, Partials<S>::most_chunks(scratch, width) / groups), 1);
  const int64_t terms_per_chunk = round_up(ceil_div(terms.count(), allowed), kTableSteps * threads);
  const int64_t chunks = ceil_div(terms.count(), terms_per_chunk);

  const TableScatter<T, Offset> scatter{
      .updates = reinterpret_cast<const T*>(job.updates.data),
      .indices = job.positions(),
      .out = {reinterpret_cast<T*>(job.out.data), job.accumulates()},
      .partials = Partials<S>::take(scratch, chunks > 1 ? groups * chunks : 0, width),
      .tables = Offset(tables.count()),
      .terms = Offset(terms.count()),
      .terms_per_chunk = Offset(terms_per_chunk),
      .bins = uint32_t(bins),
      .step = uint32_t(job.step),
      .chunks_per_table = Divisor<uint32_t>(chunks),
      .table_origins = Indexer<Offset, 2>(tables),
      .term_offsets = Indexer<Offset, 3>(terms)};
  GPUOPS_TRY(launch(scatter_in_table<T, Offset, kChannels>, {groups * chunks, threads, table_bytes},
                    job.stream, scatter));
  if (chunks == 1) return cudaSuccess;
  const PartialsPlan plan{.groups = 1 << lane_bits_for(chunks / 8, kWarpSize), .spacing = chunks};
  return add_partials(scatter.partials, scatter.out, job.out_elements(), plan, job.stream);
}

}  // namespace

cudaError_t scatter_in_table(const ScatterJob& job, Scratch scratch) {
  Layout<2> tables;
  Layout<3> terms;
  for (int i = 0; i < int(job.axes.size()); ++i) {
    const auto& [size, strides] = job.axes[i];
    if (i > job.indexed_axis && strides[kOut] != 0) {
      tables.add({size, {strides[kIndex], strides[kUpdate]}});
    } else {
      terms.add({size, {strides[kIndex], strides[kUpdate], strides[kOut]}});
    }
  }
  const int64_t table_bytes = job.out_elements() / tables.count() * greater(job.dtype.bytes, 4);
  if (!tables.fits() || !terms.fits() || table_bytes > kMaxTableBytes) return cudaErrorNotSupported;
  const bool shares_indices = tables[0].strides[0] == 0 && tables.rank() > 0 &&
                              (tables.rank() == 1 || tables[0].size % kSharedChannels == 0) &&
                              table_bytes * kSharedChannels <= kMaxTableBytes;
  return dispatch_summable(job.dtype, [&]<class T>(T) {
    if (!fits_32_bits(tables.count() * terms.count()))
      return run<T, uint64_t, 1>(job, tables, terms, scratch);
    return shares_indices ? run<T, uint32_t, kSharedChannels>(job, tables, terms, scratch)
                          : run<T, uint32_t, 1>(job, tables, terms, scratch);
  });
}

}  // namespace gpuops
