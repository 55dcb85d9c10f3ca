#include "kernels/scatter/partials.cuh"

#include "core/divisor.h"

namespace gpuops::scatter {
namespace {

constexpr int kColumnsPerLane = 4;
constexpr int kUnroll = 8;

// A block takes a strip of one result's columns; its groups of lanes take the chunks in turn.
template <class Reduce>
__global__ void __launch_bounds__(kBlockThreads)
    combine_in_order(Partials<typename Reduce::Total> partials, Output<Reduce> out,
                     int64_t out_size, int64_t part_size, Divisor<uint32_t> strips,
                     uint32_t lane_bits, uint32_t spacing) {
  using S = typename Reduce::Total;
  using P = Partials<S>;
  const auto [number, strip] = strips.divide(blockIdx.x);
  const uint32_t first = number * spacing;
  const int64_t target = partials.target(first, P::kBegun);
  if (target == P::kUnused) return;
  const LaneGroups threads(lane_bits);
  const int64_t width =
      std::min({partials.width, out_size - target, part_size - target % part_size});
  const auto column = [&](int i) {
    return (int64_t{strip} * kColumnsPerLane + i) * threads.lanes + threads.lane;
  };

  S totals[kColumnsPerLane];
  for (int i = 0; i < kColumnsPerLane; ++i) {
    totals[i] = threads.group == 0 && column(i) < width ? partials.row(first, P::kBegun)[column(i)]
                                                        : Reduce::identity();
  }
  const auto members = [&](int64_t next) {
    uint32_t mask = 0;
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const int64_t chunk = next + u * threads.groups;
      mask |= (chunk < partials.chunks && partials.target(chunk, P::kContinued) == target) << u;
    }
    return mask;
  };
  int64_t next = first + 1 + threads.group;
  for (uint32_t belongs = members(next); belongs != 0;) {
    S terms[kUnroll][kColumnsPerLane];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const S* row = partials.row(next + u * threads.groups, P::kContinued);
      for (int i = 0; i < kColumnsPerLane; ++i) {
        terms[u][i] = (belongs >> u & 1) && column(i) < width ? row[column(i)] : Reduce::identity();
      }
    }
    next += kUnroll * threads.groups;
    belongs = belongs >> (kUnroll - 1) ? members(next) : 0;
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      for (int i = 0; i < kColumnsPerLane; ++i) totals[i] = Reduce::combine(totals[i], terms[u][i]);
    }
  }

  __shared__ S shared[kColumnsPerLane][kBlockThreads];
  for (uint32_t half = kBlockThreads / 2; half >= threads.lanes; half /= 2) {
    if (half <= threadIdx.x && threadIdx.x < 2 * half) {
      for (int i = 0; i < kColumnsPerLane; ++i) shared[i][threadIdx.x] = totals[i];
    }
    __syncthreads();
    if (threadIdx.x < half) {
      for (int i = 0; i < kColumnsPerLane; ++i)
        totals[i] = Reduce::combine(totals[i], shared[i][threadIdx.x + half]);
    }
  }
  int64_t places[kColumnsPerLane];
  for (int i = 0; i < kColumnsPerLane; ++i)
    places[i] = column(i) < width ? target + column(i) : kOutside<int64_t>;
  if (threads.group == 0) out.write(places, totals);
}

}  // namespace

template <class Reduce>
cudaError_t combine_partials(const Partials<typename Reduce::Total>& partials,
                             const Output<Reduce>& out, int64_t out_size, PartialsPlan plan,
                             cudaStream_t stream) {
  // Groups that take chunks in turn reorder them, so without commutativity there is only one.
  const int64_t lanes =
      Reduce::kIsCommutative ? ceil_div(partials.width, kColumnsPerLane) : kBlockThreads;
  const int lane_bits =
      lane_bits_for(lanes, kBlockThreads / (Reduce::kIsCommutative ? plan.groups : 1));
  const int64_t strips = ceil_div(partials.width, kColumnsPerLane << lane_bits);
  return launch(combine_in_order<Reduce>, {partials.chunks / plan.spacing * strips}, stream,
                partials, out, out_size, plan.part_size, Divisor<uint32_t>(strips), lane_bits,
                plan.spacing);
}

#define GPUOPS_INSTANTIATE(...)                                                            \
  template cudaError_t combine_partials(const Partials<__VA_ARGS__::Total>&,               \
                                        const Output<__VA_ARGS__>&, int64_t, PartialsPlan, \
                                        cudaStream_t)
GPUOPS_INSTANTIATE(Sum<uint8_t>);
GPUOPS_INSTANTIATE(Sum<uint16_t>);
GPUOPS_INSTANTIATE(Sum<uint32_t>);
GPUOPS_INSTANTIATE(Sum<uint64_t>);
GPUOPS_INSTANTIATE(Sum<__half>);
GPUOPS_INSTANTIATE(Sum<__nv_bfloat16>);
GPUOPS_INSTANTIATE(Sum<float>);
GPUOPS_INSTANTIATE(Sum<double>);
GPUOPS_INSTANTIATE(Sum<float, __half>);
GPUOPS_INSTANTIATE(Sum<float, __nv_bfloat16>);
GPUOPS_INSTANTIATE(Extremum<uint8_t>);
GPUOPS_INSTANTIATE(Extremum<uint16_t>);
GPUOPS_INSTANTIATE(Extremum<uint32_t>);
GPUOPS_INSTANTIATE(Extremum<uint64_t>);
GPUOPS_INSTANTIATE(LastWrite<uint8_t>);
GPUOPS_INSTANTIATE(LastWrite<uint16_t>);
GPUOPS_INSTANTIATE(LastWrite<uint32_t>);

}  // namespace gpuops::scatter
