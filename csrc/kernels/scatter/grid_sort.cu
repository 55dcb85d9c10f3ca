#include "kernels/scatter/grid_sort.h"

#include <cub/block/block_scan.cuh>
#include <cuda/atomic>

#include "core/launch.cuh"
#include "kernels/scatter/sorted_tile.cuh"

namespace gpuops::scatter {
namespace {

constexpr int kClearedBytesPerBlock = 64 * 1024;
constexpr int kMostShares = 256;

// Zero at launch.
struct Progress {
  uint32_t claimed;   // Shares.
  uint32_t finished;  // Steps of shares.
};

struct GridSort {
  Sort<uint32_t, uint32_t> sort;
  Pairs<uint32_t, uint32_t> buffers[2];  // The passes write to these in turn.
  uint32_t* counts;                      // For each share and digit.
  Progress* progress;                    // Null if there is one share, which block 0 takes.
  uint32_t shares, share_size;
  int passes, digit_bits;
};

using Scan = cub::BlockScan<uint32_t, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct SortMemory {
  SortedTile<uint32_t> tile;
  Scan::TempStorage scan;
  uint32_t unsorted_counts[kSortThreads], starts[kSortThreads + 1], shifts[kSortThreads];
  uint32_t claims[kMostShares + 1];
};

__device__ SortMemory& sort_memory() {
  return *reinterpret_cast<SortMemory*>(dynamic_shared_memory());
}

// The shares that this block has claimed. All calls are collective.
class Claims {
  using Counter = cuda::atomic_ref<uint32_t, cuda::thread_scope_device>;

 public:
  __device__ explicit Claims(const GridSort& job) : job_(job) {}

  __device__ uint32_t count() const { return count_; }
  __device__ uint32_t operator[](uint32_t i) const { return sort_memory().claims[i]; }

  // Tries to claim one more.
  __device__ void claim() {
    if (threadIdx.x == 0) {
      sort_memory().claims[count_] =
          job_.progress ? atomicAdd(&job_.progress->claimed, 1u) : blockIdx.x + count_;
    }
    __syncthreads();
    count_ += (*this)[count_] < job_.shares;
  }

  // Publishes what the block wrote in one step of one share.
  __device__ void finish_step() const {
    __syncthreads();
    if (threadIdx.x == 0 && job_.progress)
      Counter(job_.progress->finished).fetch_add(1, cuda::memory_order_release);
  }

  // Until every share has finished this many steps.
  __device__ void wait_for(uint32_t steps) const {
    if (threadIdx.x == 0 && job_.progress) {
      const Counter finished(job_.progress->finished);
      while (finished.load(cuda::memory_order_acquire) < steps * job_.shares) {
      }
    }
    __syncthreads();
  }

 private:
  const GridSort& job_;
  uint32_t count_ = 0;
};

// One pass over one share, in two steps: count its digits, and then move its pairs.
class SharePass {
 public:
  __device__ SharePass(const GridSort& job, uint32_t share, int pass)
      : job_(job),
        shared_(sort_memory()),
        from_(pass == 0 ? Pairs<uint32_t, uint32_t>{} : job.buffers[(pass - 1) % 2]),
        to_(job.buffers[pass % 2]),
        share_(share),
        begin_(share * job.share_size),
        end_(min(begin_ + job.share_size, job.sort.entries.count)) {
    const int shift = job.sort.begin_bit + pass * job.digit_bits;
    digits_ = {uint32_t(shift), (1u << min(job.digit_bits, job.sort.end_bit - shift)) - 1};
  }

  // If it `keeps_tile`, the first tile is counted by sorting it, and stays in shared memory.
  __device__ void count(bool keeps_tile) const {
    shared_.unsorted_counts[threadIdx.x] = 0;
    if (keeps_tile) {
      sort_tile(begin_);
    } else {
      __syncthreads();
    }
    const uint32_t unsorted = count_from(begin_ + keeps_tile * kSortTile);
    job_.counts[share_ * kSortThreads + threadIdx.x] = unsorted + (keeps_tile ? in_tile() : 0);
  }

  __device__ void move(bool kept_tile) const {
    uint32_t next = count_before();  // Where the share's next pair with this thread's digit goes.
    for (uint32_t first = begin_; first < end_; first += kSortTile) {
      if (first != begin_ || !kept_tile) sort_tile(first);
      shared_.shifts[threadIdx.x] = next - shared_.starts[threadIdx.x];
      next += in_tile();
      __syncthreads();
      write_tile(min<uint32_t>(end_ - first, kSortTile));
      __syncthreads();
    }
  }

 private:
  // The last tile is filled up with keys that sort after all others.
  __device__ void read(uint32_t first, uint32_t (&keys)[kPairsPerThread],
                       uint32_t (&values)[kPairsPerThread]) const {
    const auto place = [&](int i) { return first + shared_.tile.place(i); };
    uint32_t places[kPairsPerThread];
    for (int i = 0; i < kPairsPerThread; ++i) places[i] = min(place(i), end_ - 1);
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

  // Into shared memory.
  __device__ void sort_tile(uint32_t first) const {
    uint32_t keys[kPairsPerThread];
    uint32_t values[kPairsPerThread];
    read(first, keys, values);
    const uint32_t start = shared_.tile.sort(keys, values, digits_);
    shared_.starts[threadIdx.x] = start;
    if (threadIdx.x == 0) shared_.starts[kSortThreads] = kSortTile;
    __syncthreads();
  }

  // How many pairs of the sorted tile have this thread's digit.
  __device__ uint32_t in_tile() const {
    return shared_.starts[threadIdx.x + 1] - shared_.starts[threadIdx.x];
  }

  // The same for the share's pairs from `begin` on.
  __device__ uint32_t count_from(uint32_t begin) const {
#pragma unroll 2
    for (uint32_t first = begin; first < end_; first += kSortTile) {
      uint32_t keys[kPairsPerThread];
      uint32_t unused[kPairsPerThread];
      read(first, keys, unused);
      for (const uint32_t key : keys) atomicAdd(&shared_.unsorted_counts[digits_.Digit(key)], 1u);
    }
    __syncthreads();
    return shared_.unsorted_counts[threadIdx.x];
  }

  // The pairs with a lower digit than this thread's, and with that digit in an earlier share.
  __device__ uint32_t count_before() const {
    constexpr int kAtOnce = 24;
    uint32_t total = 0, earlier = 0, lower;
    for (uint32_t first = 0; first < job_.shares && threadIdx.x <= digits_.mask; first += kAtOnce) {
      uint32_t counts[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        counts[i] =
            first + i < job_.shares ? job_.counts[(first + i) * kSortThreads + threadIdx.x] : 0;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        total += counts[i];
        earlier += first + i < share_ ? counts[i] : 0;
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
  SortMemory& shared_;
  const Pairs<uint32_t, uint32_t> from_, to_;
  const uint32_t share_, begin_, end_;
  Digits digits_;
};

__global__ void __launch_bounds__(kSortThreads) sort_grid(const __grid_constant__ GridSort job) {
  Claims claims(job);
  claims.claim();
  const uint64_t bytes = job.sort.cleared.bytes, step = gridDim.x * kSortThreads * kVectorBytes;
  for (uint64_t at = (blockIdx.x * kSortThreads + threadIdx.x) * kVectorBytes; at < bytes;
       at += step)
    job.sort.cleared.value.store_up_to(job.sort.cleared.data + at, bytes - at);
  for (int pass = 0; pass < job.passes && claims.count() > 0; ++pass) {
    claims.wait_for(2 * pass);
    for (uint32_t i = 0; i < claims.count(); ++i) {
      SharePass(job, claims[i], pass).count(i == 0);
      claims.finish_step();
      if (pass == 0) claims.claim();
    }
    claims.wait_for(2 * pass + 1);
    for (uint32_t i = 0; i < claims.count(); ++i) {
      SharePass(job, claims[i], pass).move(i == 0);
      claims.finish_step();
    }
  }
}

}  // namespace

cudaError_t sort_in_grid(const Sort<uint32_t, uint32_t>& sort, Pairs<uint32_t, uint32_t>& sorted,
                         SortSpace space, cudaStream_t stream) {
  const int64_t count = sort.entries.count;
  const int64_t most_blocks = min(device_limits().multiprocessors, kMostShares);
  const int64_t share_size = round_up(ceil_div(count, most_blocks), kSortTile);
  const int bits = sort.end_bit - sort.begin_bit, passes = ceil_div(bits, kDigitBits);
  GridSort job{.sort = sort,
               .shares = uint32_t(ceil_div(count, share_size)),
               .share_size = uint32_t(share_size),
               .passes = passes,
               .digit_bits = ceil_div(bits, passes)};
  for (int i = 0; i < 2; ++i) job.buffers[i] = pairs_in<uint32_t, uint32_t>(space, i);
  job.counts = space.state.take<uint32_t>(job.shares * kSortThreads);
  job.progress = job.shares > 1 ? space.state.take<Progress>(1) : nullptr;
  if (!space.state.fits()) return kScratchTooSmall;
  if (job.progress) GPUOPS_TRY(cudaMemsetAsync(job.progress, 0, sizeof(Progress), stream));
  sorted = job.buffers[(passes - 1) % 2];
  // Blocks beyond the shares help to clear the output.
  const Grid grid{
      .blocks = clamp<int64_t>(sort.cleared.bytes / kClearedBytesPerBlock, job.shares, most_blocks),
      .threads = kSortThreads,
      .shared_bytes = sizeof(SortMemory)};
  return launch(sort_grid, grid, stream, job);
}

}  // namespace gpuops::scatter
