#include "kernels/scatter/buckets.cuh"

#include "core/launch.cuh"
#include "core/write.cuh"
#include "kernels/scatter/sort.cuh"
#include "kernels/scatter/sorted_tile.cuh"

namespace gpuops {
namespace {

constexpr int kMinBinBits = 8;
// Enough to repay a block's start.
constexpr uint64_t kEntriesPerBucket = 1024;
// Enough that a part's short last tile wastes little.
constexpr int64_t kMinPartEntries = 4 * kSortTile;
// What two passes of a whole sort tell apart.
constexpr int kSortedBits = 16;

// The places on the outermost axes that are neither indexed nor summed.
int64_t count_examples(const ScatterJob& job) {
  int64_t examples = 1;
  for (int i = job.axes.size() - 1; i > job.indexed_axis; --i) {
    const auto& [size, strides] = job.axes[i];
    if (size > 1 && (strides[kOut] == 0 || strides[kIndex] == 0)) break;
    examples *= size;
  }
  return examples;
}

// A single element is sorted along with its key, and a row is copied once its place is known.
template <class Element, bool kHasRows>
__global__ void __launch_bounds__(kSortThreads, 2)
    sort_tiles(const __grid_constant__ Entries<uint32_t> entries, UpdateRows<Element> updates,
               Buckets buckets) {
  using Value = std::conditional_t<kHasRows, uint32_t, Grouped<Element>>;
  auto& tile = *reinterpret_cast<SortedTile<Value>*>(dynamic_shared_memory());
  const auto [part, in_part] = buckets.tiles.divide(blockIdx.x);
  const uint32_t end = lesser((part + 1) * buckets.part_entries, buckets.entries);
  const uint32_t first = lesser(part * buckets.part_entries + in_part * kSortTile, end);
  const uint32_t count = lesser<uint32_t>(end - first, kSortTile), digits = buckets.digits.value();

  uint32_t places[kPairsPerThread], keys[kPairsPerThread];
  Value values[kPairsPerThread];
  for (int i = 0; i < kPairsPerThread; ++i) places[i] = lesser(first + tile.place(i), end - 1);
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
cudaError_t sort_in_tiles(const ScatterJob& job, const RowLayout& layout, Buckets& buckets,
                          Scratch& scratch) {
  const int64_t tiles = int64_t{buckets.parts} * buckets.tiles.value();
  buckets.keys = scratch.take<std::byte>(buckets.entries * sizeof(uint16_t));
  buckets.values = scratch.take<std::byte>(
      buckets.entries * greater<int64_t>(layout.width * sizeof(Element), sizeof(Grouped<Element>)));
  buckets.digit_starts = scratch.take<uint16_t>(tiles * buckets.digits.value());
  if (!scratch.fits()) return kScratchTooSmall;
  return launch(
      sort_tiles<Element, kHasRows>,
      {tiles, kSortThreads, sizeof(SortedTile<std::conditional_t<kHasRows, uint32_t, Element>>)},
      job.stream, {job, layout}, {job, layout}, buckets);
}

template <class Element>
cudaError_t sort_whole(const ScatterJob& job, const RowLayout& layout, Buckets& buckets,
                       Scratch& scratch) {
  const Sort<uint32_t, Grouped<Element>> sort{
      .entries = {job, layout},
      .begin_bit = int(buckets.bin_bits),
      .end_bit = int(buckets.bin_bits + std::bit_width(buckets.digits.value() - 1)),
      .updates = job.updates.data,
      .element_bytes = sizeof(Element)};
  Pairs<uint32_t, Grouped<Element>> pairs;
  GPUOPS_TRY(sort_entries(sort, pairs, scratch, job.stream));
  buckets.keys = reinterpret_cast<std::byte*>(pairs.keys);
  buckets.values = reinterpret_cast<std::byte*>(pairs.values);
  return cudaSuccess;
}

}  // namespace

Buckets::Buckets(const ScatterJob& job, const RowLayout& layout, int64_t most_bins)
    : entries(layout.entries.count()),
      rows(job.out_elements() / layout.width),
      width(layout.width) {
  const int most_bits = std::bit_width(uint64_t(most_bins)) - 1;
  const int64_t most_rows = int64_t{kSortThreads - 1} << most_bits;
  const int64_t examples = count_examples(job);
  is_one_tile = rows / examples > most_rows;
  const int64_t per_part = is_one_tile ? examples
                                       : std::min({ceil_div(kMinPartEntries, entries / examples),
                                                   most_rows / (rows / examples), examples});
  parts = ceil_div(examples, per_part);
  part_entries = entries / examples * per_part;
  part_rows = rows / examples * per_part;
  tiles = Divisor<uint32_t>(is_one_tile ? 1 : ceil_div(part_entries, kSortTile));

  // The smallest tables that get enough entries, and that the digits can tell apart.
  const uint32_t most_digits = 1 << (is_one_tile ? kSortedBits : kDigitBits);
  const auto digits_for = [&](int bits) { return ceil_div(part_rows, 1 << bits) + 1; };
  bin_bits =
      clamp<int>(std::bit_width(kEntriesPerBucket * rows / entries), kMinBinBits, most_bits - 1);
  while (digits_for(bin_bits) > most_digits && int(bin_bits) < most_bits) ++bin_bits;
  digits = Divisor<uint32_t>(digits_for(bin_bits));
}

cudaError_t group_entries(const ScatterJob& job, const RowLayout& layout, Buckets& buckets,
                          Scratch& scratch) {
  return dispatch_width<8>(job.dtype.bytes, [&]<int kBytes>() {
    using Element = UnsignedOf<kBytes>;
    if (buckets.is_one_tile)
      return layout.width == 1 ? sort_whole<Element>(job, layout, buckets, scratch)
                               : cudaErrorNotSupported;
    return dispatch_bool(layout.width > 1, [&]<bool kHasRows>() {
      return sort_in_tiles<Element, kHasRows>(job, layout, buckets, scratch);
    });
  });
}

}  // namespace gpuops
