// The definition of combine_partials, for the few files that instantiate it.
#pragma once

#include "core/divisor.h"
#include "kernels/scatter/partials.cuh"

namespace gpuops::scatter {

inline constexpr int kPartialColumns = 4;

// A block takes a strip of one result's columns; its groups of lanes take the chunks in turn.
template <class Out, class Reduce = typename Out::Reduction>
__global__ void __launch_bounds__(kBlockThreads)
    combine_in_order(Partials<typename Reduce::Total> partials, Out out, int64_t out_size,
                     int64_t part_size, Divisor<uint32_t> strips, uint32_t lane_bits,
                     uint32_t spacing) {
  using S = typename Reduce::Total;
  using P = Partials<S>;
  constexpr int kPartialsInFlight = 32 / sizeof(S);
  const auto [number, strip] = strips.divide(blockIdx.x);
  const uint32_t first = number * spacing;
  const int64_t target = partials.target(first, P::kBegun);
  if (target == P::kUnused) return;
  const LaneGroups threads(lane_bits);
  const int64_t width =
      std::min({partials.width, out_size - target, part_size - target % part_size});
  const auto column = [&](int i) {
    return (int64_t{strip} * kPartialColumns + i) * threads.lanes + threads.lane;
  };

  S totals[kPartialColumns];
  for (int i = 0; i < kPartialColumns; ++i) {
    totals[i] = threads.group == 0 && column(i) < width ? partials.row(first, P::kBegun)[column(i)]
                                                        : Reduce::identity();
  }
  const auto members = [&](int64_t next) {
    uint32_t mask = 0;
#pragma unroll
    for (int u = 0; u < kPartialsInFlight; ++u) {
      const int64_t chunk = next + u * threads.groups;
      mask |= (chunk < partials.chunks && partials.target(chunk, P::kContinued) == target) << u;
    }
    return mask;
  };
  int64_t next = first + 1 + threads.group;
  for (uint32_t belongs = members(next); belongs != 0;) {
    S terms[kPartialsInFlight][kPartialColumns];
#pragma unroll
    for (int u = 0; u < kPartialsInFlight; ++u) {
      const S* row = partials.row(next + u * threads.groups, P::kContinued);
      for (int i = 0; i < kPartialColumns; ++i) {
        terms[u][i] = (belongs >> u & 1) && column(i) < width ? row[column(i)] : Reduce::identity();
      }
    }
    next += kPartialsInFlight * threads.groups;
    belongs = belongs >> (kPartialsInFlight - 1) ? members(next) : 0;
#pragma unroll
    for (int u = 0; u < kPartialsInFlight; ++u) {
      for (int i = 0; i < kPartialColumns; ++i) totals[i] = Reduce::combine(totals[i], terms[u][i]);
    }
  }

  __shared__ S shared[kPartialColumns][kBlockThreads];
  for (uint32_t half = kBlockThreads / 2; half >= threads.lanes; half /= 2) {
    if (half <= threadIdx.x && threadIdx.x < 2 * half) {
      for (int i = 0; i < kPartialColumns; ++i) shared[i][threadIdx.x] = totals[i];
    }
    __syncthreads();
    if (threadIdx.x < half) {
      for (int i = 0; i < kPartialColumns; ++i)
        totals[i] = Reduce::combine(totals[i], shared[i][threadIdx.x + half]);
    }
  }
  int64_t places[kPartialColumns];
  for (int i = 0; i < kPartialColumns; ++i)
    places[i] = column(i) < width ? target + column(i) : kOutside<int64_t>;
  if (threads.group == 0) out.write(places, totals);
}

template <class Out>
cudaError_t combine_partials(const Partials<typename Out::Total>& partials, const Out& out,
                             int64_t out_size, PartialsPlan plan, cudaStream_t stream) {
  using Reduce = typename Out::Reduction;
  // Groups that take chunks in turn reorder them, so without commutativity there is only one.
  const int64_t lanes =
      Reduce::kIsCommutative ? ceil_div(partials.width, kPartialColumns) : kBlockThreads;
  const int lane_bits =
      lane_bits_for(lanes, kBlockThreads / (Reduce::kIsCommutative ? plan.groups : 1));
  const int64_t strips = ceil_div(partials.width, kPartialColumns << lane_bits);
  return launch(combine_in_order<Out>, {partials.chunks / plan.spacing * strips}, stream, partials,
                out, out_size, plan.part_size, Divisor<uint32_t>(strips), lane_bits, plan.spacing);
}

}  // namespace gpuops::scatter
