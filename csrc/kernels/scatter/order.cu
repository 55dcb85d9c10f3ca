#include "kernels/scatter/order.h"

#include "core/launch.cuh"
#include "core/status.h"
#include "kernels/scatter/sort.cuh"

namespace gpuops::scatter {
namespace {

// Clearing only the unnamed rows takes a search for each row, and a launch. The search costs more
// than writing a shorter row twice, and the launch more than writing a smaller output twice.
constexpr int kMinSearchedRowBytes = 64;
constexpr int kMinSearchedBytes = 16 << 20;
constexpr int kMaxClearedBytesPerBlock = 64 * 1024;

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
  __syncthreads();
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

template <class Offset>
cudaError_t sort_and_clear(const Job& job, const RowLayout& layout, Entries<Offset>& entries,
                           Scratch& scratch) {
  const bool needs_clearing = !job.has_operand();

  // The sort must tell the last key from the value after it, so that kOutside sorts after all keys.
  uint64_t key_count = job.axis_size() * entries.rows_per_position;
  for (int axis = 0; axis < layout.entries.rank(); ++axis) {
    key_count += (layout.entries[axis].size - 1) * layout.entries[axis].strides[kOut];
  }
  const int key_bits = min<int>(std::bit_width(key_count), 8 * sizeof(Offset));
  Sort<Offset, Offset> sort{.entries = entries, .begin_bit = 0, .end_bit = key_bits};

  const int64_t row_bytes = layout.width * job.dtype.bytes, rows = job.outputs() / layout.width,
                count = entries.count;
  // Clearing everything wastes little if few rows are named, or if the updates dwarf the output.
  const bool clears_all = layout.batches.rank() > 0 || row_bytes < kMinSearchedRowBytes ||
                          job.out.bytes() < kMinSearchedBytes || count < rows / 16 ||
                          count > 8 * rows;
  if (needs_clearing && clears_all)
    sort.cleared = {job.out.data, uint64_t(job.out.bytes()), job.empty_value};
  GPUOPS_TRY(sort_entries(job, sort, entries.sorted, scratch));
  if (!needs_clearing || clears_all) return cudaSuccess;

  const int64_t block_bytes = min<int64_t>(
      (kBlockThreads - 2) * row_bytes / kVectorBytes * kVectorBytes, kMaxClearedBytesPerBlock);
  return launch(clear_unnamed_rows<Offset>, {ceil_div(job.out.bytes(), block_bytes)}, job.stream,
                entries.sorted.keys, count, job.out.data, job.out.bytes(),
                Divisor<uint64_t>(row_bytes), Divisor<uint32_t>(min(row_bytes, block_bytes)),
                block_bytes, job.empty_value);
}

template cudaError_t sort_and_clear(const Job&, const RowLayout&, Entries<uint32_t>&, Scratch&);
template cudaError_t sort_and_clear(const Job&, const RowLayout&, Entries<uint64_t>&, Scratch&);

}  // namespace gpuops::scatter
