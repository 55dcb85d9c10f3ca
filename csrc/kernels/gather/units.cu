#include "core/launch.cuh"
#include "kernels/gather/strategies.h"

namespace gpuops::gather {
namespace {

// A unit is the widest aligned piece of an item that one access can move. Threads take steps
// through the output, and an order says which unit each step takes. If the output is cut into
// bands, a step takes that unit of every band.

// Units in the order of the output.
template <class Offset>
struct InOrder {
  static constexpr int kSteps = 8, kBands = 1;

  Offset count;

  __device__ Offset operator()(Offset step) const { return step < count ? step : kOutside<Offset>; }
};

// The output is cut into bands along an axis that shares its indices, so that an index is found
// and read once for all of them.
template <class Offset>
struct InBands : InOrder<Offset> {
  static constexpr int kSteps = 4, kBands = 4;
};

// Each matrix of the output is walked a strip of columns at a time. Where each column has its own
// indices, the data that a strip reads at random then stays in L2.
template <class Offset>
struct InStrips {
  static constexpr int kSteps = 4, kBands = 1;

  Offset count;  // With the last strip of each matrix padded.
  Offset columns;
  uint32_t width_bits;
  Divisor<Offset> rows, strips;

  __device__ Offset operator()(Offset step) const {
    const auto [strip_number, row] = rows.divide(step >> width_bits);
    const auto [matrix, strip] = strips.divide(strip_number);
    const Offset column = (strip << width_bits) + (step & ((1u << width_bits) - 1));
    return step < count && column < columns ? (matrix * rows.value() + row) * columns + column
                                            : kOutside<Offset>;
  }
};

template <class Offset>
struct UnitGather {
  const std::byte* data;
  std::byte* out;
  Indices indices;
  Offset units;
  Offset step_bytes, band_bytes;  // In the data.
  Divisor<Offset> units_per_item;
  Pack<kVectorBytes> fill;
  Indexer<Offset, 2> items;
};

template <int kBytes, class Offset, class Order>
__global__ void __launch_bounds__(kBlockThreads) gather_units(Order order, UnitGather<Offset> job) {
  constexpr int kSteps = Order::kSteps, kBands = Order::kBands;
  Offset units[kSteps], items[kSteps], parts[kSteps], index_at[kSteps], positions[kSteps];
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    units[i] = order(FlatTiling<kSteps>::template item<Offset>(blockIdx.x, threadIdx.x, i));
    const auto place = job.units_per_item.divide(units[i] == kOutside<Offset> ? 0 : units[i]);
    items[i] = place.quotient;
    parts[i] = place.remainder;
  }
  Offsets<Offset, 2> at[kSteps];
  job.items(items, at);
#pragma unroll
  for (int i = 0; i < kSteps; ++i) index_at[i] = at[i][GatherJob::kIndex];
  job.indices.positions(index_at, positions);

  const auto exists = [&](int i, int band) {
    return units[i] != kOutside<Offset> && (band == 0 || units[i] + band * order.count < job.units);
  };
  Pack<kBytes> values[kSteps][kBands];
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
    const Offset from = at[i][GatherJob::kData] + parts[i] * kBytes + positions[i] * job.step_bytes;
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      values[i][band] = positions[i] == kOutside<Offset> || !exists(i, band)
                            ? job.fill.template prefix<kBytes>()
                            : Pack<kBytes>::load(job.data + (from + band * job.band_bytes));
    }
  }
#pragma unroll
  for (int i = 0; i < kSteps; ++i) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      if (exists(i, band))
        values[i][band].store(job.out + (units[i] + band * order.count) * kBytes);
    }
  }
}

}  // namespace

cudaError_t gather_units(const GatherJob& job) {
  const int unit_bytes = alignment_of(job.item_bytes);
  const int64_t units_per_item = job.item_bytes / unit_bytes, count = job.out.bytes() / unit_bytes;

  // Well under any GPU's L2, which the indices and the output pass through too.
  constexpr int64_t kCachedBytes = 2 << 20;
  const int64_t size = job.indices.range.size;
  const int64_t columns = job.items[0].size * units_per_item, rows = job.items[1].size;
  const int64_t strip_bytes = std::bit_floor(
      uint64_t(max<int64_t>(kCachedBytes / max<int64_t>(size, 1), 2 * kSectorBytes)));
  const bool walks_strips = job.items[0].strides[GatherJob::kData] == job.item_bytes &&
                            job.items.rank() > 1 && job.items[1].strides[GatherJob::kData] == 0 &&
                            columns * unit_bytes >= 2 * strip_bytes &&
                            size * strip_bytes <= 8 * kCachedBytes;
  const int64_t width = strip_bytes / unit_bytes, strips = ceil_div(columns, width);

  // A row of every band must stay in L2. Few units are done sooner by more threads.
  constexpr int64_t kMinBandedUnits = 1 << 19;
  constexpr int kBands = InBands<uint32_t>::kBands;
  const auto outermost = job.outermost();
  const bool walks_bands = !walks_strips && job.repeats_indices() && outermost.size >= kBands &&
                           size * job.step_bytes <= kCachedBytes && count >= kMinBandedUnits;
  const int64_t band_size = ceil_div(outermost.size, kBands);

  const int64_t steps = walks_strips  ? count / columns * strips * width
                        : walks_bands ? count / outermost.size * band_size
                                      : count;

  return dispatch_offset(
      {job.data.bytes(), job.index_array.bytes(), (walks_bands ? kBands : 1) * steps * unit_bytes},
      [&]<class Offset>() {
        const UnitGather<Offset> units{
            .data = job.data.data,
            .out = job.out.data,
            .indices = job.indices,
            .units = Offset(count),
            .step_bytes = Offset(job.step_bytes),
            .band_bytes = Offset(band_size * outermost.strides[GatherJob::kData]),
            .units_per_item = Divisor<Offset>(units_per_item),
            .fill = job.fill,
            .items = Indexer<Offset, 2>(job.items)};
        const auto run = [&]<class Order>(Order order) {
          return dispatch_width<kVectorBytes / 2>(unit_bytes, [&]<int kBytes>() {
            return launch(gather_units<kBytes, Offset, Order>,
                          {FlatTiling<Order::kSteps>::blocks(steps)}, job.stream, order, units);
          });
        };
        if (walks_bands) return run(InBands<Offset>{{Offset(steps)}});
        if (!walks_strips) return run(InOrder<Offset>{Offset(steps)});
        return run(InStrips<Offset>{Offset(steps), Offset(columns),
                                    uint32_t(std::countr_zero(uint64_t(width))),
                                    Divisor<Offset>(rows), Divisor<Offset>(strips)});
      });
}

}  // namespace gpuops::gather
