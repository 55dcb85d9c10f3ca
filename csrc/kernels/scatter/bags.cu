// The strategy for bags of one length. Up to a warp of lanes sums each bag on its own. Where rows
// are narrow, those lanes form several groups, which take the bag's entries in turn.
#include "kernels/scatter/columns.cuh"
#include "kernels/scatter/entries.cuh"

namespace gpuops::scatter {
namespace {

constexpr int kUnroll = 4, kEntriesPerGroup = 2 * kUnroll;
constexpr int kBlocksPerMultiprocessor = 16;

template <class T>
struct BagSum {
  UpdateRows<T> rows;
  Output<Sum<T>> out;
  uint32_t lane_bits, bag_lane_bits, bags, length, strips;
  Offsets<uint32_t, kOperands> entry_strides;
  Divisor<uint32_t> strip_blocks, blocks;
  Entries<uint32_t> entries;
  Indexer<uint64_t, 2> batches;
};

// A group of at least kUnroll lanes shares its lookups. In a smaller one, each lane makes them all.
template <class T, Columns kColumns, bool kShares>
__global__ void __launch_bounds__(kBlockThreads)
    sum_each_bag(const __grid_constant__ BagSum<T> job) {
  using Lane = LaneColumns<Sum<T>, kColumns>;
  constexpr int kOwn = kShares ? 1 : kUnroll;
  const Lookup<uint32_t>& lookup = job.entries.lookup;
  const LaneGroups threads(job.lane_bits), per_bag(job.bag_lane_bits);
  const uint32_t groups = per_bag.lanes >> job.lane_bits, group = per_bag.lane >> job.lane_bits;
  const auto [rest, first_strip] = job.strip_blocks.divide(blockIdx.x);
  const auto [batch, block] = job.blocks.divide(rest);
  const uint32_t bag = block * per_bag.groups + per_bag.group;
  const auto origin = job.batches(batch);
  const Offsets<uint32_t, kOperands> first[] = {
      job.entries.offsets(min(bag, job.bags - 1) * job.length)};
  uint32_t key[1];
  job.entries.read_keys(first, key);
  const bool writes = group == 0 && bag < job.bags && key[0] != kOutside<uint32_t>;

  const uint32_t per_round = kShares ? per_bag.lanes : kUnroll * groups;
  uint32_t own_rows[kOwn];
  Accumulator<T> own_scales[kOwn];
  for (uint32_t strip = first_strip; strip < job.strips; strip += job.strip_blocks.value()) {
    const Lane lane(strip, threads, job.rows.width);
    const T* const updates = job.rows.data + lane.first + origin[1];
    typename Lane::Totals sums;
    sums.clear();
    for (uint32_t round = 0; round < job.length; round += per_round) {
      const uint32_t count = min(job.length - round, per_round);
      // The lookups of a short bag serve all its strips.
      if (strip == first_strip || job.length > per_round) {
        const auto entry = [&](int u) { return kShares ? per_bag.lane : u * groups + group; };
        Offsets<uint32_t, kOperands> at[kOwn];
        for (int u = 0; u < kOwn; ++u) {
          for (int i = 0; i < kOperands; ++i)
            at[u].of[i] = first[0][i] + (round + min(entry(u), count - 1)) * job.entry_strides[i];
        }
        lookup.read(at, own_rows, own_scales);
        for (int u = 0; u < kOwn; ++u) {
          if (entry(u) >= count) own_rows[u] = lookup.kSkipped;
        }
      }

      for (uint32_t done = 0; done < count; done += kUnroll * groups) {
        const auto from_owner = [&](const auto& own, int u) {
          return kShares ? __shfl_sync(kFullWarp, own[0], done + u * groups + group, per_bag.lanes)
                         : own[u % kOwn];
        };
        uint32_t rows[kUnroll];
        typename Lane::Values values[kUnroll];
#pragma unroll
        for (int u = 0; u < kUnroll; ++u) {
          rows[u] = from_owner(own_rows, u);
          values[u] = Lane::filled(lookup.fill);
          if (rows[u] < lookup.kFilled) lane.load(updates + rows[u] * job.rows.width, 1, values[u]);
        }
#pragma unroll
        for (int u = 0; u < kUnroll; ++u) {
          const Accumulator<T> scale = from_owner(own_scales, u);
          if (rows[u] != lookup.kSkipped) sums.append_weighted(values[u], scale);
        }
      }
    }
    for (uint32_t distance = threads.lanes; distance < per_bag.lanes; distance *= 2) {
      for (auto& sum : sums.of) sum += __shfl_xor_sync(kFullWarp, sum, distance);
    }
    if (writes) lane.write(job.out, origin[0] + key[0] * job.rows.width, sums);
  }
}

template <class T, Columns kColumns>
Strips strips_for(int64_t width, int64_t bag_length) {
  constexpr int kPerLane = columns_per_lane<T>(kColumns);
  if (kColumns == Columns::kSpread) return Strips(width, kPerLane, kSpreadLanes, kSpreadLanes);
  if (kColumns == Columns::kStrided) return Strips(width, kPerLane, min<int64_t>(width, 2));
  // Short bags are bound by instructions, so narrower strips pay where they leave fewer lanes idle.
  const Strips wide(width, kPerLane), narrow(width, kPerLane, 1, kWarpSize / 4);
  const bool saves_lanes =
      5 * (narrow.count << narrow.lane_bits) <= 4 * (wide.count << wide.lane_bits);
  return bag_length <= kEntriesPerGroup && saves_lanes ? narrow : wide;
}

template <class T, Columns kColumns>
cudaError_t launch_bags(const Job& job, const RowLayout& layout) {
  const Job::Axis bag = layout.bag();
  const Strips strips = strips_for<T, kColumns>(layout.width, bag.size);
  const int64_t bags = layout.entries.count() / bag.size;
  // Rounding up would leave groups without entries.
  const int64_t groups = std::bit_floor(uint64_t(max<int64_t>(bag.size / kEntriesPerGroup, 1)));
  const int bag_lane_bits = lane_bits_for(groups << strips.lane_bits, kWarpSize);
  const int64_t blocks = ceil_div(bags, kBlockThreads >> bag_lane_bits);
  // A block takes several strips while that leaves enough blocks.
  const int64_t all_blocks = layout.batches.count() * blocks;
  const int64_t strip_blocks = clamp<int64_t>(
      ceil_div<int64_t>(kBlocksPerMultiprocessor * device_limits().multiprocessors, all_blocks), 1,
      strips.count);
  BagSum<T> sum{.rows = {job, layout},
                .out = {job, {}},
                .lane_bits = uint32_t(strips.lane_bits),
                .bag_lane_bits = uint32_t(bag_lane_bits),
                .bags = uint32_t(bags),
                .length = uint32_t(bag.size),
                .strips = uint32_t(strips.count),
                .strip_blocks = Divisor<uint32_t>(strip_blocks),
                .blocks = Divisor<uint32_t>(blocks),
                .entries = {job, layout},
                .batches = Indexer<uint64_t, 2>(layout.batches)};
  std::ranges::copy(bag.strides, sum.entry_strides.of);
  // Spread groups always share, so no other kernel is built for them.
  auto* const kernel = 1 << strips.lane_bits >= kUnroll
                           ? sum_each_bag<T, kColumns, true>
                           : sum_each_bag<T, kColumns, kColumns == Columns::kSpread>;
  return launch(kernel, {all_blocks * strip_blocks}, job.stream, sum);
}

}  // namespace

cudaError_t sum_bags(const Job& job) {
  const RowLayout layout(job);
  return dispatch_sum(job.dtype, [&]<class T>(Sum<T>) {
    if (layout.has_vectors(sizeof(T))) return launch_bags<T, Columns::kVector>(job, layout);
    const bool fills_spread =
        2 * layout.width > kSpreadLanes * columns_per_lane<T>(Columns::kSpread);
    return fills_spread ? launch_bags<T, Columns::kSpread>(job, layout)
                        : launch_bags<T, Columns::kStrided>(job, layout);
  });
}

}  // namespace gpuops::scatter
