#include "kernels/scatter/buckets.cuh"

#include "core/launch.cuh"
#include "core/write.cuh"
#include "kernels/scatter/sort.cuh"
#include "kernels/scatter/sorted_tile.cuh"

namespace gpuops::scatter {
namespace {

// A single element is sorted along with its key, and a row is copied once its place is known.
template <class Element, bool kHasRows>
__global__ void __launch_bounds__(kSortThreads, 2)
    sort_tiles(const __grid_constant__ Entries<uint32_t> entries, UpdateRows<Element> updates,
               Buckets buckets) {
  using Value = std::conditional_t<kHasRows, uint32_t, Grouped<Element>>;
  auto& tile = *reinterpret_cast<SortedTile<Value>*>(dynamic_shared_memory());
  const auto [part, in_part] = buckets.tiles.divide(blockIdx.x);
  const uint32_t end = min((part + 1) * buckets.part_entries, buckets.entries);
  const uint32_t first = min(part * buckets.part_entries + in_part * kSortTile, end);
  const uint32_t count = min<uint32_t>(end - first, kSortTile), digits = buckets.digits.value();

  uint32_t places[kPairsPerThread], keys[kPairsPerThread];
  Value values[kPairsPerThread];
  for (int i = 0; i < kPairsPerThread; ++i) places[i] = min(first + tile.place(i), end - 1);
  Offsets<uint32_t, kOperands> at[kPairsPerThread];
  entries.offsets(places, at);
  for (int i = 0; i < kPairsPerThread; ++i)
    values[i] = kHasRows ? at[i][kUpdate] : updates.data[at[i][kUpdate]];
  entries.read_keys(at, keys);
  for (int i = 0; i < kPairsPerThread; ++i) {
    const bool counts = tile.place(i) < count && keys[i] != kOutside<uint32_t>;
    keys[i] = counts ? keys[i] - part * buckets.part_rows : (digits - 1) << buckets.bin_bits;
  }
  const uint32_t start = tile.sort(keys, values, {buckets.bin_bits, ~0u});
  if (threadIdx.x < digits) buckets.digit_starts[blockIdx.x * digits + threadIdx.x] = start;
  __syncthreads();

#pragma unroll
  for (int i = 0; i < kPairsPerThread; ++i) {
    const uint32_t place = i * kSortThreads + threadIdx.x;
    if (place >= count) break;
    reinterpret_cast<uint16_t*>(buckets.keys)[first + place] = tile.pairs.keys[place];
    if constexpr (!kHasRows)
      reinterpret_cast<Value*>(buckets.values)[first + place] = tile.pairs.values[place];
  }
  if constexpr (kHasRows) {
    const Divisor<uint32_t> width = buckets.width;
    write_in_order<sizeof(Element), kSortThreads>(
        buckets.values + uint64_t{first} * width.value() * sizeof(Element), count * width.value(),
        [&](uint32_t i) {
          const auto [place, column] = width.divide(i);
          return Pack<sizeof(Element)>::load(updates.at(tile.pairs.values[place], column));
        });
  }
}

template <class Element, bool kHasRows>
cudaError_t sort_in_tiles(const Job& job, const RowLayout& layout, const Buckets& buckets) {
  const int64_t tiles = int64_t{buckets.parts} * buckets.tiles.value();
  return launch(
      sort_tiles<Element, kHasRows>,
      {tiles, kSortThreads, sizeof(SortedTile<std::conditional_t<kHasRows, uint32_t, Element>>)},
      job.stream, {job, layout}, {job, layout}, buckets);
}

template <class Element>
cudaError_t sort_whole(const Job& job, const RowLayout& layout, Buckets& buckets,
                       Scratch& scratch) {
  const Sort<uint32_t, Grouped<Element>> sort{
      .entries = {job, layout},
      .begin_bit = int(buckets.bin_bits),
      .end_bit = int(buckets.bin_bits + std::bit_width(buckets.digits.value() - 1)),
      .updates = job.updates.data,
      .element_bytes = sizeof(Element)};
  Pairs<uint32_t, Grouped<Element>> pairs;
  const SortSpace space(scratch, sort.entries.count, sizeof(uint32_t), sizeof(Grouped<Element>));
  GPUOPS_TRY(sort_entries(sort, pairs, space, job.stream));
  buckets.keys = reinterpret_cast<std::byte*>(pairs.keys);
  buckets.values = reinterpret_cast<std::byte*>(pairs.values);
  return cudaSuccess;
}

}  // namespace

cudaError_t group_entries(const Job& job, const RowLayout& layout, Buckets& buckets,
                          Scratch& scratch) {
  return dispatch_width<8>(job.dtype.bytes, [&]<int kBytes>() {
    using Element = UnsignedOf<kBytes>;
    if (buckets.is_one_tile) return sort_whole<Element>(job, layout, buckets, scratch);
    return dispatch_bool(layout.width > 1, [&]<bool kHasRows>() {
      return sort_in_tiles<Element, kHasRows>(job, layout, buckets);
    });
  });
}

}  // namespace gpuops::scatter
