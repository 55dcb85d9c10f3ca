// Each block lists one bucket's segments. Imagine the entries moved so that each bucket's lay
// together, and then cut into equal chunks: a bucket that is longer than a chunk is cut into pieces
// wherever a chunk starts.
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

#include "kernels/scatter/buckets.cuh"
#include "kernels/scatter/sorted_tile.cuh"

namespace gpuops::scatter {
namespace {

constexpr int kThreads = kBlockThreads, kTilesPerThread = 4;

struct Span {
  uint32_t begin, end;

  __device__ Span operator+(Span other) const { return {begin + other.begin, end + other.end}; }
};

// Collective. Returns where the bucket would lie in its part.
__device__ Span list_segments(const Buckets& buckets, uint32_t part, uint32_t digit) {
  using Scan = cub::BlockScan<Span, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  using Store =
      cub::BlockStore<Segment, kThreads, kTilesPerThread, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ Scan::TempStorage storage;
  __shared__ Store::TempStorage staged;
  const uint32_t tiles = buckets.tiles.value(), digits = buckets.digits.value();
  const uint16_t* const starts = buckets.digit_starts + part * tiles * digits + digit;
  Span total{};
  for (uint32_t round = 0; round < tiles; round += kThreads * kTilesPerThread) {
    const uint32_t first = round + threadIdx.x * kTilesPerThread;
    Span spans[kTilesPerThread], own{}, before, all;
#pragma unroll
    for (int i = 0; i < kTilesPerThread; ++i) {
      const uint16_t* const start = starts + (first + i) * digits;
      spans[i] = first + i < tiles ? Span{start[0], start[digit + 1 < digits]} : Span{};
    }
    for (const Span span : spans) own = own + span;
    Scan(storage).ExclusiveScan(own, before, Span{}, std::plus{}, all);
    __syncthreads();
    before = before + total;
    total = total + all;
    uint32_t length = before.end - before.begin;
    Segment segments[kTilesPerThread];
#pragma unroll
    for (int i = 0; i < kTilesPerThread; ++i) {
      const uint32_t place = part * buckets.part_entries + (first + i) * kSortTile + spans[i].begin;
      const uint32_t shift = place - length;
      length += spans[i].end - spans[i].begin;
      segments[i] = {length, shift};
    }
    Store(staged).Store(buckets.segments + blockIdx.x * tiles + round, segments, tiles - round);
  }
  return total;
}

// The same where all entries are sorted.
__device__ Span find_segment(const Buckets& buckets, uint32_t digit) {
  const uint32_t bound = min(digit + threadIdx.x % 2, buckets.digits.value() - 1)
                         << buckets.bin_bits;
  const auto* const keys = reinterpret_cast<const uint32_t*>(buckets.keys);
  const uint32_t place =
      partition_point(buckets.entries, [&](uint32_t i) { return keys[i] < bound; });
  const Span span{__shfl_sync(kFullWarp, place, 0), __shfl_sync(kFullWarp, place, 1)};
  if (threadIdx.x == 0) buckets.segments[digit] = {span.end - span.begin, span.begin};
  return span;
}

__global__ void __launch_bounds__(kThreads)
    cut_buckets(Buckets buckets, uint32_t chunk_size, PartialTargets partials) {
  using P = PartialTargets;
  const auto [part, digit] = buckets.digits.divide(blockIdx.x);
  const uint32_t origin = part * buckets.part_entries;
  auto [begin, end] =
      Span{origin, origin} +
      (buckets.is_one_tile ? find_segment(buckets, digit) : list_segments(buckets, part, digit));
  if (digit + 1 == buckets.digits.value())
    end = min(origin + buckets.part_entries, buckets.entries);

  const auto rows = buckets.rows_of(blockIdx.x);
  const bool is_cut = rows.count > 0 && end - begin > chunk_size;
  const int64_t target = int64_t{rows.first} * buckets.width.value();
  const uint32_t first_chunk = begin / chunk_size;
  if (threadIdx.x == 0) {
    buckets.pieces[partials.chunks + blockIdx.x] = {
        rows.count > 0 ? blockIdx.x : Piece::kNone, 0,
        (is_cut ? (first_chunk + 1) * chunk_size : end) - begin,
        is_cut ? uint32_t(P::slot_of(first_chunk, P::kBegun)) : Piece::kNone};
  }
  // The bucket that holds a chunk's first entry may continue in it, and the one that holds its last
  // may begin in it.
  for (uint32_t chunk = first_chunk + threadIdx.x; chunk < ceil_div(end, chunk_size);
       chunk += kThreads) {
    const uint32_t first = chunk * chunk_size, stop = min(first + chunk_size, buckets.entries);
    if (begin <= first) {
      const bool continues = is_cut && begin < first;
      buckets.pieces[chunk] = {continues ? blockIdx.x : Piece::kNone, first - begin,
                               min(stop, end) - begin, uint32_t(P::slot_of(chunk, P::kContinued))};
      partials.target(chunk, P::kContinued) = continues ? target : P::kUnused;
    }
    if (begin < stop && stop <= end)
      partials.target(chunk, P::kBegun) = is_cut && chunk == first_chunk ? target : P::kUnused;
  }
}

}  // namespace

cudaError_t cut_into_pieces(const Buckets& buckets, uint32_t chunk_size,
                            const PartialTargets& partials, cudaStream_t stream) {
  return launch(cut_buckets, {buckets.count(), kThreads}, stream, buckets, chunk_size, partials);
}

}  // namespace gpuops::scatter
