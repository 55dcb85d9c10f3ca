#include "kernels/scatter/group.h"

#include "core/launch.cuh"
#include "kernels/scatter/sort.cuh"

namespace gpuops::scatter {
namespace {

using Groups = Pairs<uint32_t, uint32_t>;

// Sorts the entries of a scatter that would count these ids, row by row.
template <class Key>
cudaError_t sort_ids(const Array& ids, int64_t size, Mode mode, Pairs<Key, Key>& sorted,
                     const SortSpace& space, cudaStream_t stream) {
  const int64_t length = ids.shape[0], rows = ids.shape.count() / length;
  const int64_t ids_shape[] = {rows, length}, out_shape[] = {rows, size};
  const Array list{ids.data, ids.dtype, {ids_shape}};
  const Job job{Problem(
      {.updates = list, .indices = list, .out = {nullptr, ids.dtype, {out_shape}}, .mode = mode})};
  const Sort<Key, Key> sort{
      .entries = {job, RowLayout(job)}, .begin_bit = 0, .end_bit = key_bits<Key>(rows * size)};
  return sort_entries(sort, sorted, space, stream);
}

cudaError_t group_one_row(const Array& ids, int64_t size, Mode mode, Groups out, Scratch scratch,
                          cudaStream_t stream) {
  const int64_t count = ids.shape.count(), bytes = count * sizeof(uint32_t);
  SortSpace space(scratch, count, sizeof(uint32_t), sizeof(uint32_t));
  // With the results as the buffer that the sort ends in, nothing is left to copy.
  const int last = likely_sorted_buffer(count, key_bits<uint32_t>(size));
  space.keys[last] = reinterpret_cast<std::byte*>(out.keys);
  space.values[last] = reinterpret_cast<std::byte*>(out.values);
  Groups sorted;
  GPUOPS_TRY(sort_ids(ids, size, mode, sorted, space, stream));
  if (sorted.keys == out.keys) return cudaSuccess;
  GPUOPS_TRY(cudaMemcpyAsync(out.keys, sorted.keys, bytes, cudaMemcpyDeviceToDevice, stream));
  return cudaMemcpyAsync(out.values, sorted.values, bytes, cudaMemcpyDeviceToDevice, stream);
}

// Turns keys and entry numbers that run on through all rows into those of each row.
template <class Key>
__global__ void __launch_bounds__(kBlockThreads)
    split_rows(Pairs<Key, Key> sorted, Groups out, uint32_t count, Divisor<uint32_t> length,
               Key size) {
  const uint32_t place = FlatTiling<1>::item<uint32_t>(blockIdx.x, threadIdx.x, 0);
  if (place >= count) return;
  const uint32_t row = length.divide(place).quotient;
  const Key position = sorted.keys[place] - row * (size + 1);
  out.keys[place] = position == size ? kOutside<uint32_t> : position;
  out.values[place] = sorted.values[place] - row * length.value();
}

template <class Key>
cudaError_t group_rows(Array ids, int64_t size, Groups out, Scratch scratch, cudaStream_t stream) {
  const int64_t count = ids.shape.count();
  // Dropped ids must stay in their row. Read as unsigned, they are all clipped to one more
  // position.
  ids.dtype.kind = Kind::kUnsigned;
  Pairs<Key, Key> sorted;
  GPUOPS_TRY(sort_ids(ids, size + 1, Mode::kClip, sorted,
                      SortSpace(scratch, count, sizeof(Key), sizeof(Key)), stream));
  return launch(split_rows<Key>, {FlatTiling<1>::blocks(count)}, stream, sorted, out, count,
                Divisor<uint32_t>(ids.shape[0]), size);
}

}  // namespace

cudaError_t group_ids(const Array& ids, int64_t size, Mode mode, const Array& sorted,
                      const Array& order, Scratch scratch, cudaStream_t stream) {
  const Groups out{reinterpret_cast<uint32_t*>(sorted.data),
                   reinterpret_cast<uint32_t*>(order.data)};
  const int64_t rows = ids.shape.count() / ids.shape[0];
  if (rows == 1) return group_one_row(ids, size, mode, out, scratch, stream);
  return grouping_key_bytes(rows, size) == sizeof(uint32_t)
             ? group_rows<uint32_t>(ids, size, out, scratch, stream)
             : group_rows<uint64_t>(ids, size, out, scratch, stream);
}

}  // namespace gpuops::scatter
