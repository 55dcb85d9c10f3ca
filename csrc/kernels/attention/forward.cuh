// Flash attention's forward pass: a running softmax over the logits of a KeyWalk.
#pragma once

#include "kernels/attention/key_walk.cuh"
#include "kernels/attention/softmax.cuh"

namespace gpuops::attention {

template <class Mma>
inline constexpr int kForwardThreads = Mma::kForwardRows / kWarpRows * kWarpSize;

template <class Mma, class Position, int kKeys>
__global__ void __launch_bounds__(kForwardThreads<Mma>, Mma::kResidentBlocks)
    attend_query_tiles(const __grid_constant__ Job job,
                       const __grid_constant__ typename Mma::Maps maps) {
  using Element = typename Mma::Element;
  constexpr int kSize = Mma::kSize;
  // The last tiles start first, since under a causal mask they take longest.
  const QueryTile tile = job.query_tile(gridDim.x - 1 - blockIdx.x);
  const auto at = job.elements(tile.element);
  const Bounds bounds = job.bounds(at);
  const Range rows{tile.first_query, tile.first_query + Mma::kForwardRows};
  KeyWalk<Mma, Position, Mma::kForwardRows, kKeys> walk(
      job, maps, tile, at, bounds, bounds.keys_of(job.reach, rows).widened<kKeys>());

  const float log2_scale = job.log2_scale(at);
  Accumulators<kSize> out{};
  RunningSoftmax<Element> softmax;
  // Where products are asynchronous, a step's values are added while the next step's logits are
  // computed. The first step has none waiting and adds its own with weights of 0, because a branch
  // would make the compiler wait for both products.
  Operand<kKeys> weights{};
  uint32_t waiting = 0;
  const auto add_waiting = [&](uint32_t values) {
    if constexpr (Mma::kIsAsynchronous)
      Mma::start_combine(out, weights, waiting ? waiting : values);
  };
  const auto accumulate = [&](int first_key, Accumulators<kKeys>& logits, uint32_t values) {
    Mma::finish(out);
    weights = softmax.weigh(logits, log2_scale, out);
    if (job.dropout.threshold != 0) {
      job.dropout.draw<kKeys>(
          job.sequence(at).seed, tile.head, walk.first_row, first_key,
          [&](int block, int half, uint32_t kept) { weights.at[block][half] &= kept; });
    }
    waiting = values;
    if (!Mma::kIsAsynchronous || walk.is_last(first_key)) Mma::combine(out, weights, values);
  };
  walk.for_each_step(walk.load_queries(tile, at), add_waiting, accumulate, [](int) {});

  float total[2], factor[2];
  for (int half = 0; half < 2; ++half) {
    total[half] = walk.sees_any[half] ? softmax.totals[half][0] : 1;
    factor[half] = job.dropout.rescale / total[half];
  }
  for_each_pair<kSize>([&](int block, int half) {
    for (float& x : out.at[block][half]) x = walk.sees_any[half] ? x * factor[half] : 0;
  });
  const auto store = [&](const Operand<kSize>& values, Tensor to) {
    Vectors<kSize>::of(values).store(job.rows(to, at, tile.head), walk.first_row,
                                     job.sizes.queries);
  };
  Operand<kSize> rounded = narrow<Element>(out);
  store(rounded, kOut);
  if (job.tensors[kSoftmax].data == nullptr) return;

  for_each_pair<kSize>([&](int block, int half) {
    const float2 kept = widen<Element>(rounded.at[block][half]);
    rounded.at[block][half] =
        narrow<__nv_bfloat16>(out.at[block][half][0] - kept.x, out.at[block][half][1] - kept.y);
  });
  store(rounded, kRounding);
  for (int half = 0; half < 2; ++half) {
    const int row = walk.first_row + 8 * half + lane_row();
    if (lane_column() == 0 && row < job.sizes.queries) {
      to_pack(float2{softmax.row_max[half], log2f(total[half])})
          .write(job.rows(kSoftmax, at, tile.head).block(row, 0));
    }
  }
}

template <class Mma, class Position, int kKeys = Mma::kMostKeys>
cudaError_t launch_forward(Job job, cudaStream_t stream) {
  constexpr int kSharedBytes = KeyWalk<Mma, Position, Mma::kForwardRows, kKeys>::kSharedBytes;
  if constexpr (kSharedBytes > kLikeRtx.shared_bytes && kKeys > Mma::kFewestKeys) {
    if (kSharedBytes > job.device.shared_bytes)
      return launch_forward<Mma, Position, Mma::kFewestKeys>(job, stream);
  }
  job.cut_into_query_tiles(Mma::kForwardRows);
  typename Mma::Maps maps;
  GPUOPS_TRY(maps.describe(job));
  return launch(attend_query_tiles<Mma, Position, kKeys>,
                {job.query_tiles, kForwardThreads<Mma>, kSharedBytes}, stream, job, maps);
}

}  // namespace gpuops::attention
