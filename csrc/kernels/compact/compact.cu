// One pass: a block counts its tile's hits, learns how many came before by looking back at the
// counts that earlier blocks publish, and writes its part. Further blocks fill the rest of the row.
#include "kernels/compact/compact.h"

#include <cub/block/block_scan.cuh>
#include <cuda/atomic>

#include "core/dispatch.h"
#include "core/divisor.h"
#include "core/hits.cuh"
#include "core/write.cuh"
#include "kernels/compact/plan.h"

namespace gpuops::compact {
namespace {

constexpr int kWordsPerThread = 2;
using TileBits = HitBits<kBlockThreads * kWordsPerThread * 32>;
static_assert(kTileSize <= TileBits::kMostPositions);

// A tile's state is 0 until it holds a count with one of these flags: the hits of the tile alone,
// or those of the row up to the tile's end. A flag and its count share a word, so no ordering is
// needed.
//
// CUB's look-back does the same for one sequence. For many rows it would need a kernel to set it
// up, and 32 states of padding before each, which exported programs have no scratch for.
constexpr TileState kOfTile = TileState{1} << 62, kUpToTile = TileState{1} << 63,
                    kCount = kOfTile - 1;

__device__ auto state_of(TileState* states, int tile) {
  return cuda::atomic_ref<TileState, cuda::thread_scope_device>(states[tile]);
}

// The hits in the first `tiles` tiles, for a whole warp. Blocks start in order, so this cannot
// hang.
__device__ uint64_t hits_before(TileState* states, int tiles) {
  const int lane = threadIdx.x % kWarpSize;
  uint64_t sum = 0;
  for (int tile = tiles - 1 - lane;; tile -= kWarpSize) {
    TileState state;
    do {
      state = tile < 0 ? kUpToTile : state_of(states, tile).load(cuda::memory_order_relaxed);
    } while (__any_sync(kFullWarp, state == 0));
    const int nearest = __ffs(__ballot_sync(kFullWarp, (state & kUpToTile) != 0));
    if (nearest == 0 || lane < nearest) sum += state & kCount;
    if (nearest != 0) break;
  }
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    sum += __shfl_xor_sync(kFullWarp, sum, distance);
  return sum;
}

template <int kBytes>
struct Positions {
  __device__ Pack<kBytes> operator()(uint64_t, uint64_t position) const {
    return to_pack(UnsignedOf<kBytes>(position));
  }
};

template <int kBytes>
struct Elements {
  const std::byte* data;
  uint64_t row_size;

  __device__ Pack<kBytes> operator()(uint64_t row, uint64_t position) const {
    return Pack<kBytes>::load(data + (row * row_size + position) * kBytes);
  }
};

cudaError_t with_positions(const Array& out, auto use) {
  return out.dtype.bytes == 4 ? use(Positions<4>{}) : use(Positions<8>{});
}

cudaError_t with_elements(const Array& values, auto use) {
  return dispatch_width(values.dtype.bytes, [&]<int kBytes>() {
    return use(Elements<kBytes>{values.data, uint64_t(values.shape[0])});
  });
}

// Compacting writes, at a hit's rank, the value at its position. Expanding does the reverse.
enum class Direction { kCompact, kExpand };

constexpr Truth kAnyBit{{~0u, ~0u, ~0u, ~0u}, false};

struct Compaction {
  std::byte* out;
  TileState* states;                   // Null if a row is one block's work.
  uint64_t row_size, out_size, ranks;  // Hits of a later rank are left out.
  uint32_t tiles;
  Divisor<uint32_t> blocks_per_row;
  Pack<kVectorBytes> fill;
};

template <Direction kDirection, class Hits, template <int> class Values, int kBytes>
__global__ void __launch_bounds__(kBlockThreads)
    compact(Hits hits, Values<kBytes> values, Compaction job) {
  using Scan = cub::BlockScan<uint32_t, kBlockThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ TileBits bits;
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ uint16_t found[kTileSize];
  __shared__ uint64_t earlier;

  const auto [row, tile] = job.blocks_per_row.divide(blockIdx.x);
  TileState* const states = job.states ? job.states + uint64_t{row} * job.tiles : nullptr;
  std::byte* const out = job.out + row * job.out_size * kBytes;
  const Pack<kBytes> filler = job.fill.prefix<kBytes>();
  const auto fill = [&](uint64_t begin, uint64_t end) {
    for (uint64_t i = begin + threadIdx.x; i < end; i += kBlockThreads)
      filler.store(out + i * kBytes);
  };
  if (tile >= job.tiles) {
    if (threadIdx.x < kWarpSize) {
      const uint64_t total = hits_before(states, job.tiles);
      if (threadIdx.x == 0) earlier = total;
    }
    __syncthreads();
    const uint64_t begin = earlier + uint64_t{tile - job.tiles} * kFillsPerBlock;
    return fill(begin, min(begin + kFillsPerBlock, job.out_size));
  }

  const uint64_t row_start = row * job.row_size, first = uint64_t{tile} * kTileSize;
  const uint32_t size = min<uint64_t>(job.row_size - first, kTileSize);
  const uint32_t skew = bits.stage(hits, row_start + first, row_start + first + size);
  uint32_t words[kWordsPerThread], own = 0, rank, count;
  // A short tile is spread over all threads too, since each lists its hits one by one.
  const uint32_t share = ceil_div(size, kBlockThreads), begin = threadIdx.x * share;
  const uint32_t end = min(begin + share, size);
  for (int i = 0; i < kWordsPerThread; ++i) {
    const uint32_t at = begin + i * 32;
    words[i] = at < end ? bits.get(skew + at, end - at) : 0;
    own += __popc(words[i]);
  }
  Scan(scan_storage).ExclusiveSum(own, rank, count);
  if (states && threadIdx.x == 0)
    state_of(states, tile).store(kOfTile | count, cuda::memory_order_relaxed);
  for (int i = 0; i < kWordsPerThread; ++i) {
    for (uint32_t word = words[i]; word != 0; word &= word - 1) {
      const uint32_t position = begin + i * 32 + __ffs(word) - 1;
      if constexpr (kDirection == Direction::kExpand) {
        found[position] = rank++;
      } else {
        found[rank++] = position;
      }
    }
  }
  if (threadIdx.x < kWarpSize) {
    const uint64_t before = tile == 0 ? 0 : hits_before(states, tile);
    if (threadIdx.x == 0) {
      earlier = before;
      if (states)
        state_of(states, tile).store(kUpToTile | (before + count), cuda::memory_order_relaxed);
    }
  }
  __syncthreads();

  const uint32_t kept = earlier < job.ranks ? min<uint64_t>(job.ranks - earlier, count) : 0;
  if constexpr (kDirection == Direction::kExpand) {
    write_in_order<kBytes, kBlockThreads>(out + first * kBytes, size, [&](uint32_t i) {
      return bits.get(skew + i, 1) && found[i] < kept ? values(row, earlier + found[i]) : filler;
    });
  } else {
    write_in_order<kBytes, kBlockThreads>(
        out + earlier * kBytes, kept, [&](uint32_t i) { return values(row, first + found[i]); });
    if (!states) fill(count, job.out_size);
  }
}

template <Direction kDirection, int kConditionBytes, template <int> class Values, int kBytes>
cudaError_t launch_compaction(const Array& condition, Truth truth, Values<kBytes> values,
                              int64_t ranks, const Array& out, Pack<kVectorBytes> fill,
                              Scratch scratch, cudaStream_t stream) {
  const int64_t rows = out.shape.leading(1).count(), row_size = condition.shape[0],
                out_size = out.shape[0];
  const Plan plan(rows, row_size, kDirection == Direction::kExpand ? 0 : out_size);
  const int64_t tiles = plan.tiles, blocks_per_row = plan.blocks;
  TileState* const states =
      plan.scratch_bytes > 0 ? scratch.take<TileState>(rows * tiles) : nullptr;
  if (!scratch.fits()) return kScratchTooSmall;
  if (states) GPUOPS_TRY(cudaMemsetAsync(states, 0, rows * tiles * sizeof(TileState), stream));
  using Hits = TrueElements<kConditionBytes, uint64_t>;
  const Compaction job{out.data,
                       states,
                       uint64_t(row_size),
                       uint64_t(out_size),
                       uint64_t(ranks),
                       uint32_t(tiles),
                       Divisor<uint32_t>(blocks_per_row),
                       fill};
  return launch(compact<kDirection, Hits, Values, kBytes>, {rows * blocks_per_row}, stream,
                Hits{Source<uint64_t>(condition), truth}, values, job);
}

}  // namespace

cudaError_t nonzero(const Array& condition, Truth truth, const Array& out, Pack<kVectorBytes> fill,
                    Scratch scratch, cudaStream_t stream) {
  return dispatch_width(condition.dtype.bytes, [&]<int kConditionBytes>() {
    return with_positions(out, [&](auto positions) {
      return launch_compaction<Direction::kCompact, kConditionBytes>(
          condition, truth, positions, out.shape[0], out, fill, scratch, stream);
    });
  });
}

cudaError_t compress(const Array& condition, const Array& values, const Array& out,
                     Pack<kVectorBytes> fill, Scratch scratch, cudaStream_t stream) {
  return with_elements(values, [&](auto elements) {
    return launch_compaction<Direction::kCompact, 1>(condition, kAnyBit, elements, out.shape[0],
                                                     out, fill, scratch, stream);
  });
}

cudaError_t expand(const Array& condition, const Array& values, const Array& out, Scratch scratch,
                   cudaStream_t stream) {
  return with_elements(values, [&](auto elements) {
    return launch_compaction<Direction::kExpand, 1>(condition, kAnyBit, elements, values.shape[0],
                                                    out, {}, scratch, stream);
  });
}

cudaError_t compress_slots(const Array& condition, const Array& out, Scratch scratch,
                           cudaStream_t stream) {
  const auto minus_one = Pack<kVectorBytes>::splat(to_pack(-1));
  return with_positions(out, [&](auto positions) {
    return launch_compaction<Direction::kExpand, 1>(condition, kAnyBit, positions, out.shape[0],
                                                    out, minus_one, scratch, stream);
  });
}

}  // namespace gpuops::compact
