#include "kernels/scatter/order.h"

#include "core/launch.cuh"
#include "core/status.h"
#include "kernels/scatter/sort.cuh"

namespace gpuops {
namespace {

// Below this, searching for a row costs more than writing it twice.
constexpr int kMinSearchedRowBytes = 64;
// Below this, the launch does.
constexpr int kMinSearchedBytes = 16 << 20;
constexpr int kMaxZeroedBytesPerBlock = 64 * 1024;

// Zeroes each vector that overlaps a row absent from the sorted keys. The sums are written later.
template <class Offset>
__global__ void __launch_bounds__(kBlockThreads)
    zero_unnamed_rows(const Offset* keys, Offset count, std::byte* out, uint64_t out_bytes,
                      Divisor<uint64_t> row_bytes, Divisor<uint32_t> short_row_bytes,
                      uint32_t block_bytes) {
  const uint64_t begin = uint64_t{blockIdx.x} * block_bytes,
                 end = lesser(begin + block_bytes, out_bytes);
  const uint64_t first_row = row_bytes.divide(begin).quotient, row = first_row + threadIdx.x;
  __shared__ bool is_unnamed[kBlockThreads];
  if (row * row_bytes.value() < end) {
    const Offset place = partition_point(count, [&](Offset i) { return keys[i] < row; });
    is_unnamed[threadIdx.x] = place == count || keys[place] != row;
  }
  __syncthreads();
  // Within a block, a row longer than the block divides like one of the block's length.
  const uint32_t size = short_row_bytes.value(), bytes = end - begin;
  const uint32_t skew = size - lesser<uint64_t>((first_row + 1) * row_bytes.value() - begin, size);
  for (uint32_t at = threadIdx.x * kVectorBytes; at < bytes; at += kBlockThreads * kVectorBytes) {
    const uint32_t last = lesser<uint32_t>(at + kVectorBytes, bytes) - 1;
    if (is_unnamed[short_row_bytes.divide(skew + at).quotient] ||
        is_unnamed[short_row_bytes.divide(skew + last).quotient]) {
      Pack<kVectorBytes>{}.store_up_to(out + begin + at, bytes - at);
    }
  }
}

}  // namespace

template <class Offset>
cudaError_t put_in_order(const ScatterJob& job, const RowLayout& layout, Entries<Offset>& entries,
                         Scratch& scratch) {
  const bool needs_zeros = !job.accumulates() && job.method != ScatterMethod::kPresortedComplete;
  if (job.is_presorted()) return needs_zeros ? job.zero_out() : cudaSuccess;

  // One more than the last key needs its own value, so that kOutside sorts after them all.
  uint64_t key_count = job.out.shape[job.axis] * entries.rows_per_position;
  for (int axis = 0; axis < layout.entries.rank(); ++axis) {
    key_count += (layout.entries[axis].size - 1) * layout.entries[axis].strides[kOut];
  }
  const int key_bits = lesser<int>(std::bit_width(key_count), 8 * sizeof(Offset));
  Sort<Offset, Offset> sort{.entries = entries, .begin_bit = 0, .end_bit = key_bits};

  const int64_t row_bytes = layout.width * job.dtype.bytes,
                rows = job.out_elements() / layout.width, count = entries.count;
  // Zeroing everything wastes little if few rows are named, or if the updates dwarf the output.
  const bool zeroes_all = layout.batches.rank() > 0 || row_bytes < kMinSearchedRowBytes ||
                          job.out.bytes() < kMinSearchedBytes || count < rows / 16 ||
                          count > 8 * rows;
  if (needs_zeros && zeroes_all) sort.zeroed = job.out.data, sort.zeroed_bytes = job.out.bytes();
  GPUOPS_TRY(sort_entries(sort, entries.sorted, scratch, job.stream));
  if (!needs_zeros || zeroes_all) return cudaSuccess;

  const int64_t block_bytes = lesser<int64_t>(
      (kBlockThreads - 2) * row_bytes / kVectorBytes * kVectorBytes, kMaxZeroedBytesPerBlock);
  return launch(zero_unnamed_rows<Offset>, {ceil_div(job.out.bytes(), block_bytes)}, job.stream,
                entries.sorted.keys, count, job.out.data, job.out.bytes(),
                Divisor<uint64_t>(row_bytes), Divisor<uint32_t>(lesser(row_bytes, block_bytes)),
                block_bytes);
}

template cudaError_t put_in_order(const ScatterJob&, const RowLayout&, Entries<uint32_t>&,
                                  Scratch&);
template cudaError_t put_in_order(const ScatterJob&, const RowLayout&, Entries<uint64_t>&,
                                  Scratch&);

}  // namespace gpuops
