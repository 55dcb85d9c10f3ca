#include "kernels/scatter/grid_sort.h"

#include <cooperative_groups.h>

#include <cub/block/block_scan.cuh>

#include "core/launch.cuh"
#include "kernels/scatter/sorted_tile.cuh"

namespace gpuops {
namespace {

constexpr int kZeroedBytesPerBlock = 64 * 1024;

struct GridSort {
  Sort<uint32_t, uint32_t> sort;
  Pairs<uint32_t, uint32_t> buffers[2];  // The passes write to these in turn.
  uint32_t* counts;                      // For each block and digit.
  uint32_t blocks, per_block;            // Any further blocks only help to zero.
  int passes, digit_bits;
};

class Pass {
  using Scan = cub::BlockScan<uint32_t, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;

 public:
  struct Shared {
    SortedTile<uint32_t> tile;
    Scan::TempStorage scan;
    uint32_t later_counts[kSortThreads], starts[kSortThreads + 1], shifts[kSortThreads];
  };

  __device__ Pass(const GridSort& job, int number)
      : job_(job),
        shared_(*reinterpret_cast<Shared*>(dynamic_shared_memory())),
        from_(number == 0 ? Pairs<uint32_t, uint32_t>{} : job.buffers[(number - 1) % 2]),
        to_(job.buffers[number % 2]),
        begin_(blockIdx.x * job.per_block),
        end_(lesser(begin_ + job.per_block, job.sort.entries.count)) {
    const int shift = job.sort.begin_bit + number * job.digit_bits;
    digits_ = {uint32_t(shift), (1u << lesser(job.digit_bits, job.sort.end_bit - shift)) - 1};
  }

  __device__ void run(const cooperative_groups::grid_group& grid) const {
    shared_.later_counts[threadIdx.x] = 0;
    uint32_t next = 0;  // Where the block's next pair with this thread's digit goes.
    for (uint32_t first = begin_; first < end_; first += kSortTile) {
      const uint32_t count = sort_tile(first);
      if (first == begin_) {
        job_.counts[blockIdx.x * kSortThreads + threadIdx.x] = count + count_later_tiles();
        grid.sync();
        next = count_before();
      }
      shared_.shifts[threadIdx.x] = next - shared_.starts[threadIdx.x];
      next += count;
      __syncthreads();
      write_tile(lesser<uint32_t>(end_ - first, kSortTile));
      __syncthreads();
    }
  }

 private:
  // The last tile is filled up with keys that sort after all others.
  __device__ void read(uint32_t first, uint32_t (&keys)[kPairsPerThread],
                       uint32_t (&values)[kPairsPerThread]) const {
    const auto place = [&](int i) { return first + shared_.tile.place(i); };
    uint32_t places[kPairsPerThread];
    for (int i = 0; i < kPairsPerThread; ++i) places[i] = lesser(place(i), end_ - 1);
    if (from_.keys) {
      for (int i = 0; i < kPairsPerThread; ++i) {
        keys[i] = from_.keys[places[i]];
        values[i] = from_.values[places[i]];
      }
    } else {
      job_.sort.list(places, keys, values);
    }
    for (int i = 0; i < kPairsPerThread; ++i) keys[i] = place(i) < end_ ? keys[i] : ~0u;
  }

  // Into shared memory. Returns how many have this thread's digit.
  __device__ uint32_t sort_tile(uint32_t first) const {
    uint32_t keys[kPairsPerThread];
    uint32_t values[kPairsPerThread];
    read(first, keys, values);
    const uint32_t start = shared_.tile.sort(keys, values, digits_);
    shared_.starts[threadIdx.x] = start;
    if (threadIdx.x == 0) shared_.starts[kSortThreads] = kSortTile;
    __syncthreads();
    return shared_.starts[threadIdx.x + 1] - start;
  }

  __device__ uint32_t count_later_tiles() const {
#pragma unroll 2
    for (uint32_t first = begin_ + kSortTile; first < end_; first += kSortTile) {
      uint32_t keys[kPairsPerThread];
      uint32_t unused[kPairsPerThread];
      read(first, keys, unused);
      for (const uint32_t key : keys) atomicAdd(&shared_.later_counts[digits_.Digit(key)], 1u);
    }
    __syncthreads();
    return shared_.later_counts[threadIdx.x];
  }

  // The pairs with a lower digit than this thread's, and with that digit in an earlier block.
  __device__ uint32_t count_before() const {
    constexpr int kAtOnce = 24;
    uint32_t total = 0, earlier = 0, lower;
    for (uint32_t first = 0; first < job_.blocks && threadIdx.x <= digits_.mask; first += kAtOnce) {
      uint32_t counts[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        counts[i] =
            first + i < job_.blocks ? job_.counts[(first + i) * kSortThreads + threadIdx.x] : 0;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        total += counts[i];
        earlier += first + i < blockIdx.x ? counts[i] : 0;
      }
    }
    Scan(shared_.scan).ExclusiveSum(total, lower);
    return lower + earlier;
  }

  __device__ void write_tile(uint32_t count) const {
#pragma unroll
    for (int i = 0; i < kPairsPerThread; ++i) {
      const uint32_t at = i * kSortThreads + threadIdx.x, key = shared_.tile.pairs.keys[at];
      const uint32_t place = at + shared_.shifts[digits_.Digit(key)];
      if (at < count) {
        to_.keys[place] = key;
        to_.values[place] = shared_.tile.pairs.values[at];
      }
    }
  }

  const GridSort& job_;
  Shared& shared_;
  const Pairs<uint32_t, uint32_t> from_, to_;
  const uint32_t begin_, end_;
  Digits digits_;
};

__global__ void __launch_bounds__(kSortThreads) sort_grid(const __grid_constant__ GridSort job) {
  const auto grid = cooperative_groups::this_grid();
  const uint64_t bytes = job.sort.zeroed_bytes, step = gridDim.x * kSortThreads * kVectorBytes;
  for (uint64_t at = (blockIdx.x * kSortThreads + threadIdx.x) * kVectorBytes; at < bytes;
       at += step)
    Pack<kVectorBytes>{}.store_up_to(job.sort.zeroed + at, bytes - at);
  for (int pass = 0; pass < job.passes; ++pass) {
    if (pass > 0) grid.sync();
    if (blockIdx.x < job.blocks) {
      Pass(job, pass).run(grid);
    } else {
      grid.sync();
    }
  }
}

}  // namespace

cudaError_t sort_in_grid(const Sort<uint32_t, uint32_t>& sort, Pairs<uint32_t, uint32_t>& sorted,
                         Scratch& scratch, cudaStream_t stream) {
  const int64_t count = sort.entries.count;
  const int64_t resident = greater(multiprocessor_count(), 1);
  const int64_t per_block = round_up(ceil_div(count, resident), kSortTile);
  const int bits = sort.end_bit - sort.begin_bit, passes = ceil_div(bits, kDigitBits);
  GridSort job{.sort = sort,
               .blocks = uint32_t(ceil_div(count, per_block)),
               .per_block = uint32_t(per_block),
               .passes = passes,
               .digit_bits = ceil_div(bits, passes)};
  for (int i = 0; i < lesser(passes, 2); ++i)
    job.buffers[i] = Pairs<uint32_t, uint32_t>::take(scratch, count);
  Scratch rest = scratch;
  job.counts = rest.take<uint32_t>(job.blocks * kSortThreads);
  if (!rest.fits()) return kScratchTooSmall;
  sorted = job.buffers[(passes - 1) % 2];
  const Grid grid{
      .blocks = clamp<int64_t>(sort.zeroed_bytes / kZeroedBytesPerBlock, job.blocks, resident),
      .threads = kSortThreads,
      .shared_bytes = sizeof(Pass::Shared),
      .is_cooperative = true};
  return launch(sort_grid, grid, stream, job);
}

}  // namespace gpuops
