// For many single elements and a large output. Sorting on only the high bits of their targets, with
// the values carried along, leaves buckets that each fit a table in shared memory.
#include "core/status.h"
#include "kernels/scatter/partials.cuh"
#include "kernels/scatter/sort.h"
#include "kernels/scatter/strategies.h"
#include "kernels/scatter/table.cuh"

namespace gpuops {
namespace {

constexpr int kUnroll = 4;
// CUB sorts this many bits in a pass.
constexpr int kRadixBits = 8;
constexpr int kMinBinBits = 8;
constexpr uint64_t kTermsPerBucket = 2048;

constexpr uint32_t kDropped = 1u << 31;

template <class T>
using Carried = UnsignedOf<greater<int>(sizeof(T), 2)>;

template <int kBytes, class Value>
__global__ void __launch_bounds__(kBlockThreads)
    list_terms(const std::byte* updates, Indices indices, uint32_t count, uint32_t step,
               Indexer<uint32_t, 3> terms, Pairs<uint32_t, Value> pairs) {
  uint32_t term[kUnroll], index_at[kUnroll], rows[kUnroll];
  Offsets<uint32_t, 3> at[kUnroll];
  Value values[kUnroll];
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    term[i] = lesser(FlatTiling<kUnroll>::item<uint32_t>(blockIdx.x, threadIdx.x, i), count);
    index_at[i] = lesser(term[i], count - 1);
  }
  terms(index_at, at);
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    index_at[i] = at[i][0];
    values[i] = reinterpret_cast<const UnsignedOf<kBytes>*>(updates)[at[i][1]];
  }
  indices.positions(index_at, rows);
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    if (term[i] == count) break;
    pairs.keys[term[i]] =
        rows[i] == kOutside<uint32_t> ? kDropped | at[i][2] : rows[i] * step + at[i][2];
    pairs.values[term[i]] = values[i];
  }
}

// The output is a stack of parts whose terms come in order, and so need no sorting apart. A key
// holds a part above `place_bits`, and a place in it below. A bucket is a range of one part.
struct Buckets {
  uint32_t* starts;  // One for each bucket, and the end.
  uint32_t count, ranges, bin_bits, place_bits, part_size;
  Divisor<uint32_t> parts;

  __device__ uint32_t place(uint32_t key) const { return key & ((1u << place_bits) - 1); }

  // Any other key is a dropped term, and may be in any bucket.
  __device__ bool holds(uint32_t key) const {
    return key >> place_bits < parts.value() && place(key) < part_size;
  }

  __device__ uint32_t of(uint32_t key) const {
    return lesser(place(key) >> bin_bits, ranges - 1) * parts.value() +
           lesser((key & ~kDropped) >> place_bits, parts.value() - 1);
  }

  // Where a bucket's bins start in the output, and how many of them exist.
  __device__ std::pair<int64_t, uint32_t> bins_of(uint32_t bucket) const {
    const auto [range, part] = parts.divide(bucket);
    const uint32_t first = range << bin_bits;
    return {part * part_size + first, lesser(1u << bin_bits, part_size - first)};
  }
};

__global__ void __launch_bounds__(kBlockThreads)
    find_buckets(const uint32_t* keys, uint32_t terms, Buckets buckets) {
  const uint32_t bucket = blockIdx.x * kBlockThreads + threadIdx.x;
  if (bucket > buckets.count) return;
  buckets.starts[bucket] =
      partition_point(terms, [&](uint32_t i) { return buckets.of(keys[i]) < bucket; });
}

template <class T>
struct BucketScatter {
  Pairs<uint32_t, Carried<T>> pairs;
  Buckets buckets;
  Output<T> out;
  Partials<Sum<T>> partials;
  uint32_t terms_per_chunk;
};

// A bucket that is longer than a chunk is cut where chunks start. The first blocks take the pieces
// that start there, and the rest those that start a bucket.
template <class T>
__global__ void __launch_bounds__(kBlockThreads) sum_buckets(BucketScatter<T> job) {
  using S = Sum<T>;
  using P = Partials<S>;
  const uint32_t chunk_size = job.terms_per_chunk, bins = 1u << job.buckets.bin_bits;
  const uint32_t* const starts = job.buckets.starts;
  const bool starts_chunk = blockIdx.x < job.partials.chunks;
  const uint32_t bucket = starts_chunk ? job.buckets.of(job.pairs.keys[blockIdx.x * chunk_size])
                                       : blockIdx.x - job.partials.chunks;
  const uint32_t begin = starts_chunk ? blockIdx.x * chunk_size : starts[bucket];
  const uint32_t chunk = begin / chunk_size, chunk_end = (chunk + 1) * chunk_size;
  const auto [target, count] = job.buckets.bins_of(bucket);
  const auto is_long = [&](uint32_t b) { return starts[b + 1] - starts[b] > chunk_size; };
  if (starts_chunk) {
    const bool continues = starts[bucket] < begin && is_long(bucket);
    if (threadIdx.x == 0) {
      job.partials.target(chunk, P::kContinued) = continues ? target : P::kUnused;
      const uint32_t next = chunk + 1 < job.partials.chunks
                                ? job.buckets.of(job.pairs.keys[chunk_end])
                                : job.buckets.count;
      const bool begins = next < job.buckets.count && begin <= starts[next] &&
                          starts[next] < chunk_end && is_long(next);
      job.partials.target(chunk, P::kBegun) = begins ? job.buckets.bins_of(next).first : P::kUnused;
    }
    if (!continues) return;
  }
  const auto load = [&](const uint32_t (&positions)[kTableSteps], Terms<S, 1>& terms) {
#pragma unroll
    for (int s = 0; s < kTableSteps; ++s) {
      const uint32_t key = job.pairs.keys[positions[s]];
      terms.bins[s] = job.buckets.holds(key) ? key & (bins - 1) : kNoBin;
      terms.values[s][0] = S(bit_cast<T>(UnsignedOf<sizeof(T)>(job.pairs.values[positions[s]])));
    }
  };
  const bool is_cut = is_long(bucket);
  const uint32_t end = is_cut ? lesser(starts[bucket + 1], chunk_end) : starts[bucket + 1];
  const S* table = sum_into_table<S, 1>(begin, end, bins, load);

  S* const partial =
      is_cut ? job.partials.row(chunk, starts_chunk ? P::kContinued : P::kBegun) : nullptr;
  write_table(table, count, Output<T>{job.out.data + target, job.out.accumulates}, partial,
              [](uint32_t bin) { return bin; });
}

// How many parts the outermost axes make, where those are large enough to fill tables.
int64_t count_parts(const ScatterJob& job) {
  constexpr int64_t kMinPartSize = 1 << 15;
  int64_t parts = 1;
  for (int i = job.axes.size() - 1; i > job.indexed_axis; --i) {
    const auto& [size, strides] = job.axes[i];
    if (size > 1 && strides[kOut] < kMinPartSize) break;
    parts *= size;
  }
  return parts;
}

template <class T>
cudaError_t run(const ScatterJob& job, Scratch scratch) {
  using S = Sum<T>;
  constexpr int kMaxBinBits = std::bit_width(kMaxTableBytes / sizeof(S)) - 1;
  const int64_t parts = count_parts(job), part_size = job.out_elements() / parts;
  const int key_bits = greater<int>(std::bit_width(uint64_t(part_size - 1)), kMaxBinBits + 1);
  Layout<3> terms;
  for (const auto& [size, strides] : job.axes) {
    const int64_t to_key = (strides[kOut] / part_size << key_bits) + strides[kOut] % part_size;
    terms.add({size, {strides[kIndex], strides[kUpdate], to_key}});
  }
  if (!terms.fits() || !fits_32_bits(terms.count()) || parts << key_bits > kDropped)
    return cudaErrorNotSupported;
  const uint32_t count = terms.count();
  // The smallest tables that the fewest passes allow, and that have enough terms to fill a block.
  const int filled_bits = std::bit_width(kTermsPerBucket * job.out_elements() / count);
  const int bin_bits = greater(key_bits - round_up(key_bits - kMaxBinBits, kRadixBits),
                               clamp(filled_bits, kMinBinBits, kMaxBinBits - 1));
  const uint32_t bins = 1u << bin_bits, ranges = ceil_div(part_size, bins);
  const uint32_t bucket_count = parts * ranges;

  // A plain segment_sum's ids and values are the pairs already.
  const bool has_pairs = job.mode == Mode::kDrop && job.indices.dtype.bytes == sizeof(uint32_t) &&
                         sizeof(T) == sizeof(Carried<T>) && terms.rank() == 1 &&
                         terms[0].strides == std::array<int64_t, 3>{1, 1, 0};
  using Listed = Pairs<uint32_t, Carried<T>>;
  Listed pairs = has_pairs ? Listed{reinterpret_cast<uint32_t*>(job.indices.data),
                                    reinterpret_cast<Carried<T>*>(job.updates.data), true}
                           : Listed::take(scratch, count);
  const Buckets buckets{.starts = scratch.take<uint32_t>(bucket_count + 1),
                        .count = bucket_count,
                        .ranges = ranges,
                        .bin_bits = uint32_t(bin_bits),
                        .place_bits = uint32_t(key_bits),
                        .part_size = uint32_t(part_size),
                        .parts = Divisor<uint32_t>(parts)};
  if (!scratch.fits()) return kScratchTooSmall;
  if (!has_pairs) {
    GPUOPS_TRY(launch(list_terms<sizeof(T), Carried<T>>, {FlatTiling<kUnroll>::blocks(count)},
                      job.stream, job.updates.data, job.positions(), count, job.step,
                      Indexer<uint32_t, 3>(terms), pairs));
  }
  GPUOPS_TRY(sort_pairs(pairs, count, bin_bits, key_bits, scratch, job.stream));
  GPUOPS_TRY(launch(find_buckets, {ceil_div(bucket_count + 1, kBlockThreads)}, job.stream,
                    pairs.keys, count, buckets));

  const int threads = table_threads(bins * sizeof(S));
  const int64_t allowed =
      lesser<int64_t>(kMostTableBlocks, Partials<S>::most_chunks(scratch, bins));
  if (allowed < 1) return kScratchTooSmall;
  // Where buckets fill the GPU on their own, one of the usual length is not worth cutting.
  const int64_t usual =
      bucket_count >= 2u * multiprocessor_count() ? count / bucket_count * 3 / 2 : 0;
  const uint32_t terms_per_chunk = round_up<uint32_t>(
      std::max<int64_t>({ceil_div<int64_t>(count, allowed), bins, usual}), kTableSteps * threads);
  const int64_t chunks = ceil_div(count, terms_per_chunk);
  const BucketScatter<T> scatter{.pairs = pairs,
                                 .buckets = buckets,
                                 .out = {reinterpret_cast<T*>(job.out.data), job.accumulates()},
                                 .partials = Partials<S>::take(scratch, chunks, bins),

                                 .terms_per_chunk = terms_per_chunk};
  GPUOPS_TRY(launch(sum_buckets<T>, {chunks + bucket_count, threads, bins * int64_t{sizeof(S)}},
                    job.stream, scatter));
  return add_partials(scatter.partials, scatter.out, part_size, {.groups = 2}, job.stream);
}

}  // namespace

cudaError_t scatter_partitioned(const ScatterJob& job, Scratch scratch) {
  return dispatch_summable(job.dtype, [&]<class T>(T) { return run<T>(job, scratch); });
}

}  // namespace gpuops
