#include "kernels/scatter/clear.h"

#include <algorithm>

#include "core/divisor.h"
#include "core/launch.cuh"

namespace gpuops::scatter {
namespace {

// Clearing only the unnamed rows takes a search for each row, and a launch. The search costs more
// than writing a shorter row twice, and the launch more than writing a smaller output twice.
constexpr int kMinSearchedRowBytes = 64;
constexpr int kMinSearchedBytes = 16 << 20;
// With this many keys for each row, searches are long and few rows need clearing. The output must
// then be several times larger to repay a search, and each block takes that much more of it.
constexpr int kManyKeysPerRow = 8, kManyKeysFactor = 4;
constexpr int kMaxClearedBytesPerBlock = 64 * 1024;

__global__ void __launch_bounds__(kBlockThreads)
    fill(std::byte* out, uint64_t bytes, Pack<kVectorBytes> value) {
  const uint64_t at = FlatTiling<1>::item<uint64_t>(blockIdx.x, threadIdx.x, 0) * kVectorBytes;
  if (at < bytes) value.store_up_to(out + at, bytes - at);
}

// Clears each vector that overlaps a row absent from the sorted keys. Results are written later.
template <class Offset>
__global__ void __launch_bounds__(kBlockThreads)
    clear_unnamed_rows(const Offset* keys, Offset count, std::byte* out, uint64_t out_bytes,
                       Divisor<uint64_t> row_bytes, Divisor<uint32_t> short_row_bytes,
                       uint32_t block_bytes, Pack<kVectorBytes> value) {
  const uint64_t begin = uint64_t{blockIdx.x} * block_bytes,
                 end = min(begin + block_bytes, out_bytes);
  const uint64_t first_row = row_bytes.divide(begin).quotient, row = first_row + threadIdx.x;
  __shared__ bool is_unnamed[kBlockThreads];
  if (row * row_bytes.value() < end) {
    const Offset place = partition_point(count, [&](Offset i) { return keys[i] < row; });
    is_unnamed[threadIdx.x] = place == count || keys[place] != row;
  }
  if (!__syncthreads_or(row * row_bytes.value() < end && is_unnamed[threadIdx.x])) return;
  // Within a block, a row longer than the block divides like one of the block's length.
  const uint32_t size = short_row_bytes.value(), bytes = end - begin;
  const uint32_t skew = size - min<uint64_t>((first_row + 1) * row_bytes.value() - begin, size);
  for (uint32_t at = threadIdx.x * kVectorBytes; at < bytes; at += kBlockThreads * kVectorBytes) {
    const uint32_t last = min<uint32_t>(at + kVectorBytes, bytes) - 1;
    if (is_unnamed[short_row_bytes.divide(skew + at).quotient] ||
        is_unnamed[short_row_bytes.divide(skew + last).quotient]) {
      value.store_up_to(out + begin + at, bytes - at);
    }
  }
}

}  // namespace

cudaError_t clear_all(const Cleared& out, cudaStream_t stream) {
  if (std::ranges::all_of(out.value.words, [](uint32_t word) { return word == 0; }))
    return cudaMemsetAsync(out.data, 0, out.bytes, stream);
  return launch(fill, {FlatTiling<1>::blocks(ceil_div(out.bytes, kVectorBytes))}, stream, out.data,
                out.bytes, out.value);
}

bool is_worth_searching(int64_t out_bytes, int64_t row_bytes, int64_t key_count) {
  const int64_t rows = out_bytes / row_bytes;
  const int64_t least_bytes =
      kMinSearchedBytes * (key_count > kManyKeysPerRow * rows ? kManyKeysFactor : 1);
  // Clearing everything wastes little if few rows are named.
  return row_bytes >= kMinSearchedRowBytes && out_bytes >= least_bytes && key_count > rows / 16;
}

template <class Key>
cudaError_t clear_unnamed(const Cleared& out, int64_t row_bytes, const Key* keys, int64_t count,
                          cudaStream_t stream) {
  if (!is_worth_searching(out.bytes, row_bytes, count)) return clear_all(out, stream);
  const bool mostly_searches = count > kManyKeysPerRow * (out.bytes / row_bytes);
  const int64_t block_bytes =
      min<int64_t>((kBlockThreads - 2) * row_bytes / kVectorBytes * kVectorBytes,
                   kMaxClearedBytesPerBlock * (mostly_searches ? kManyKeysFactor : 1));
  return launch(clear_unnamed_rows<Key>, {ceil_div(out.bytes, block_bytes)}, stream, keys, count,
                out.data, out.bytes, Divisor<uint64_t>(row_bytes),
                Divisor<uint32_t>(min(row_bytes, block_bytes)), block_bytes, out.value);
}

template cudaError_t clear_unnamed(const Cleared&, int64_t, const uint32_t*, int64_t, cudaStream_t);
template cudaError_t clear_unnamed(const Cleared&, int64_t, const uint64_t*, int64_t, cudaStream_t);

}  // namespace gpuops::scatter
