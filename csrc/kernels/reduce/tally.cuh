// Counts hits along one axis, and a Tally turns the counts into results.
// Counts are integers, so the order in which blocks add theirs does not show.
#pragma once

#include <cuda/atomic>

#include "core/dispatch.h"
#include "core/hits.cuh"
#include "core/layout.h"

namespace gpuops::reduce {

// The hits are (outer, size, inner), and a result is numbered by its place in (outer, inner).
struct ReducedAxis {
  int64_t outer, size, inner;
  Layout<1> results;  // To an element of the output; several meet in one if other axes are reduced.
};

template <class Offset>
class Tally {
 public:
  // `says_none` makes a bool output true where there is no hit.
  Tally(const Array& out, bool says_none, const ReducedAxis& axis)
      : out_(out.data),
        width_(out.dtype.bytes),
        says_none_(says_none),
        is_shared_(axis.results.count() != out.shape.count()),
        out_bytes_(out.bytes()),
        results_(axis.results) {}

  // Call before the kernel. `is_split` says that several blocks report on one result.
  cudaError_t prepare(bool is_split, cudaStream_t stream) {
    is_shared_ |= is_split;
    return is_shared_ ? cudaMemsetAsync(out_, says_none_, out_bytes_, stream) : cudaSuccess;
  }

  // Whether another block has found a hit, after which a bool result cannot change.
  __device__ bool is_settled(Offset result) const {
    return is_shared_ && width_ == 1 &&
           __ldcg(reinterpret_cast<const unsigned char*>(out_) + results_(result)[0]) != says_none_;
  }

  __device__ void report(Offset result, uint32_t count) const {
    if (is_shared_ && count == 0) return;
    // A result that no other meets has its own number.
    const Offset at = is_shared_ ? results_(result)[0] : result;
    if (width_ == 1) {
      reinterpret_cast<bool*>(out_)[at] = (count != 0) != says_none_;
    } else if (width_ == 4) {
      add(reinterpret_cast<unsigned*>(out_) + at, count);
    } else {
      add(reinterpret_cast<unsigned long long*>(out_) + at, count);
    }
  }

  // For results that no others meet: a byte for each from `first` on, of which `left` exist.
  template <int kElements>
  __device__ void report_all(Offset first, Pack<kElements> counts, Offset left) const {
    if (width_ == 1) {
      for (uint32_t& word : counts.words) word = nonzero_bytes(word) ^ says_none_ * 0x01010101u;
      counts.store_up_to(out_ + first, left);
    } else if (width_ == 4) {
      store_widened<4>(first, counts, left);
    } else {
      store_widened<8>(first, counts, left);
    }
  }

 private:
  template <int kWidth, int kElements>
  __device__ void store_widened(Offset first, const Pack<kElements>& counts, Offset left) const {
    constexpr int kAtOnce = min(kVectorBytes / kWidth, kElements);
#pragma unroll
    for (int element = 0; element < kElements; element += kAtOnce) {
      Pack<kAtOnce * kWidth> wide;
      for (int i = 0; i < kAtOnce; ++i)
        wide.set(i, to_pack(UnsignedOf<kWidth>(counts.template get<uint8_t>(element + i))));
      if (element < left)
        wide.store_up_to(out_ + (first + element) * kWidth, (left - element) * kWidth);
    }
  }

  template <class Count>
  __device__ void add(Count* total, uint32_t count) const {
    if (is_shared_) {
      cuda::atomic_ref<Count, cuda::thread_scope_device>(*total).fetch_add(
          count, cuda::memory_order_relaxed);
    } else {
      *total = count;
    }
  }

  std::byte* out_;
  int width_;
  bool says_none_, is_shared_;
  int64_t out_bytes_;
  Indexer<Offset, 1> results_;
};

namespace tally_detail {

// A source of hits may have `prepare()`, which each thread calls once to get the source that it
// uses.
template <class Hits>
__device__ decltype(auto) prepared(const Hits& hits) {
  if constexpr (requires { hits.prepare(); }) {
    return hits.prepare();
  } else {
    return hits;
  }
}

using TileBits = HitBits<4 * kBlockThreads * kVectorBytes>;

// A block turns many small (size, inner) matrices into bits, and a thread counts each result's.
template <class Hits, class Offset>
__global__ void __launch_bounds__(kBlockThreads)
    count_in_tiles(const __grid_constant__ Hits given, Tally<Offset> tally, Offset matrices,
                   uint32_t matrices_per_block, uint32_t size, Divisor<uint32_t> inner) {
  const auto& hits = prepared(given);
  __shared__ TileBits bits;
  const Offset first = Offset{blockIdx.x} * matrices_per_block;
  const uint32_t step = inner.value(), matrix_size = size * step;
  const uint32_t count = min<Offset>(matrices - first, matrices_per_block);
  const uint32_t skew = bits.stage(hits, first * matrix_size, (first + count) * matrix_size);
  if (step == 1 && size <= 32) {
    for (uint32_t result = threadIdx.x; result < count; result += kBlockThreads) {
      tally.report(first + result, __popc(bits.get(skew + result * size, size)));
    }
    return;
  }
  for (uint32_t result = threadIdx.x; result < count * step; result += kBlockThreads) {
    const auto [matrix, column] = inner.divide(result);
    const uint32_t begin = skew + matrix * matrix_size + column;
    uint32_t sum = 0;
    if (step == 1) {
      for (uint32_t i = 0; i < size; i += 32) sum += __popc(bits.get(begin + i, size - i));
    } else {
      for (uint32_t i = 0; i < matrix_size; i += step) sum += bits.get(begin + i, 1);
    }
    tally.report(first * step + result, sum);
  }
}

// A group of lanes, either a warp or the whole block, counts a piece of a row.
template <class Hits, class Offset>
__global__ void __launch_bounds__(kBlockThreads)
    count_in_rows(const __grid_constant__ Hits given, Tally<Offset> tally, Divisor<Offset> rows,
                  Offset size, Offset pieces, uint32_t piece_size, uint32_t lane_bits) {
  const auto& hits = prepared(given);
  const LaneGroups threads(lane_bits);
  // Every row's first piece comes first, so that it can spare the others their work.
  const auto [piece, row] = rows.divide(Offset{blockIdx.x} * threads.groups + threads.group);
  if (piece >= pieces) return;
  const bool is_block = threads.groups == 1;
  if (is_block && piece > 0 && __syncthreads_or(threadIdx.x == 0 && tally.is_settled(row))) return;
  const Offset begin = piece * piece_size, end = min<Offset>(begin + piece_size, size);
  uint32_t sum = 0;
  constexpr int kBytesInFlight = 128;
  for_each_vector<kBytesInFlight / sizeof(hits.start(0))>(
      hits, row * size + begin, row * size + end, threads.lane, threads.lanes,
      [&](uint32_t, uint32_t bits) { sum += __popc(bits); });
  sum = __reduce_add_sync(kFullWarp, sum);
  if (is_block) {
    constexpr int kWarps = kBlockThreads / kWarpSize;
    __shared__ uint32_t sums[kWarps];
    if (threadIdx.x % kWarpSize == 0) sums[threadIdx.x / kWarpSize] = sum;
    __syncthreads();
    for (int warp = 1; warp < kWarps && threadIdx.x == 0; ++warp) sum += sums[warp];
  }
  // Writes to one sector queue for far longer than reads do.
  if (threads.lane == 0 && !(sum != 0 && tally.is_settled(row))) tally.report(row, sum);
}

}  // namespace tally_detail

// A longer matrix would leave a tile too few results to share among its threads.
inline constexpr int kMaxTiledMatrix = 1024;

// For an axis that is innermost, or whose matrices are at most kMaxTiledMatrix.
template <class Hits, class Offset>
cudaError_t count_hits(const Hits& hits, const ReducedAxis& axis, Tally<Offset> tally,
                       cudaStream_t stream) {
  using namespace tally_detail;
  const int64_t matrix_size = axis.size * axis.inner;
  if (matrix_size <= kMaxTiledMatrix) {
    const int64_t per_block =
        (TileBits::kMostPositions / kVectorBytes * Hits::kElements) / matrix_size;
    GPUOPS_TRY(tally.prepare(false, stream));
    return launch(count_in_tiles<Hits, Offset>, {ceil_div(axis.outer, max<int64_t>(per_block, 1))},
                  stream, hits, tally, axis.outer, max<int64_t>(per_block, 1), axis.size,
                  Divisor<uint32_t>(axis.inner));
  }
  // Warps are enough for short rows, and for many of middling length.
  constexpr int64_t kShortRowVectors = 256, kLongRowVectors = 2048, kManyRows = 4096;
  const int64_t vectors = axis.size / Hits::kElements;
  const int lanes = vectors <= (axis.outer >= kManyRows ? kLongRowVectors : kShortRowVectors)
                        ? kWarpSize
                        : kBlockThreads;
  // Pieces are short enough to fill a GPU. Cutting a row takes a launch to clear its result.
  constexpr int64_t kWholeRowVectors = 4096, kMinPieceVectors = 2048, kMaxPieceVectors = 16384,
                    kBlocksWanted = 4096;
  const int64_t most = clamp<int64_t>(hits.count() / Hits::kElements / kBlocksWanted,
                                      kMinPieceVectors, kMaxPieceVectors);
  const int64_t wanted = vectors <= kWholeRowVectors ? 1 : ceil_div(vectors, most);
  const int64_t piece_size = round_up(ceil_div(axis.size, wanted), lanes * Hits::kElements);
  const int64_t pieces = ceil_div(axis.size, piece_size);
  GPUOPS_TRY(tally.prepare(pieces > 1, stream));
  return launch(count_in_rows<Hits, Offset>, {ceil_div(axis.outer * pieces, kBlockThreads / lanes)},
                stream, hits, tally, Divisor<Offset>(axis.outer), axis.size, pieces, piece_size,
                lane_bits_for(lanes, lanes));
}

}  // namespace gpuops::reduce
