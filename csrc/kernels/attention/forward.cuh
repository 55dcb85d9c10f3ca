// Flash attention's forward pass: a running softmax over the logits of a KeyWalk.
#pragma once

#include "kernels/attention/logits.cuh"
#include "kernels/attention/softmax.cuh"

namespace gpuops {

template <class Mma>
inline constexpr int kForwardThreads = Mma::kForwardRows / kWarpRows * kWarpSize;

template <class Mma, int kKeys>
__global__ void __launch_bounds__(kForwardThreads<Mma>, Mma::kResidentBlocks)
    attend_strips(const __grid_constant__ AttentionJob job,
                  const __grid_constant__ typename Mma::Sources sources) {
  using Element = typename Mma::Element;
  constexpr int kSize = Mma::kSize;
  // Last first: under a causal mask those take longest.
  const Strip strip = job.strip(gridDim.x - 1 - blockIdx.x);
  const auto at = job.elements(strip.element);
  const Bounds bounds = job.bounds(at);
  const Range rows{strip.first_query, strip.first_query + Mma::kForwardRows};
  KeyWalk<Mma, Mma::kForwardRows, kKeys> walk(job, sources, strip, at, bounds,
                                              bounds.keys_of(job.reach, rows).widened<kKeys>());

  const float log2_scale = job.log2_scale(at);
  Sums<kSize> out{};
  RunningSoftmax<Element> softmax;
  // Where products are asynchronous, a step's values are added during the next step's skew. The
  // first step adds its own with weights of 0, as a branch would make the compiler wait for both.
  Operand<kKeys> weights{};
  uint32_t waiting = 0;
  const auto add_waiting = [&](uint32_t values) {
    if constexpr (Mma::kIsAsynchronous)
      Mma::start_combine(out, weights, waiting ? waiting : values);
  };
  const auto accumulate = [&](int first_key, Sums<kKeys>& logits, uint32_t values) {
    Mma::finish(out);
    weights = softmax.weigh(logits, log2_scale, out);
    if (job.dropout.threshold != 0) {
      job.dropout.draw<kKeys>(
          job.sequences[at[job.kSequence]].seed, strip.head, walk.first_row, first_key,
          [&](int block, int half, uint32_t kept) { weights.at[block][half] &= kept; });
    }
    waiting = values;
    if (!Mma::kIsAsynchronous || walk.is_last(first_key)) Mma::combine(out, weights, values);
  };
  walk.run(walk.load_queries(strip, at), add_waiting, accumulate, [](int) {});

  float total[2], factor[2];
  for (int half = 0; half < 2; ++half) {
    total[half] = walk.sees_any[half] ? softmax.totals[half][0] : 1;
    factor[half] = job.dropout.rescale / total[half];
  }
  for_each_pair<kSize>([&](int block, int half) {
    for (float& x : out.at[block][half]) x = walk.sees_any[half] ? x * factor[half] : 0;
  });
  const auto store = [&](const Operand<kSize>& values, const Heads& to) {
    Vectors<kSize>::of(values).store(to.of(strip.element, strip.head), walk.first_row, to.rows);
  };
  Operand<kSize> rounded = narrow<Element>(out);
  store(rounded, job.out);
  if (job.softmax.data == nullptr) return;

  for_each_pair<kSize>([&](int block, int half) {
    const float2 kept = widen<Element>(rounded.at[block][half]);
    rounded.at[block][half] =
        narrow<__nv_bfloat16>(out.at[block][half][0] - kept.x, out.at[block][half][1] - kept.y);
  });
  store(rounded, job.rounding);
  for (int half = 0; half < 2; ++half) {
    const int row = walk.first_row + 8 * half + lane_row();
    if (lane_column() == 0 && row < job.softmax.rows) {
      to_pack(float2{softmax.peak[half], log2f(total[half])})
          .write(job.softmax.of(strip.element, strip.head).block(row, 0));
    }
  }
}

template <class Mma, int kKeys = Mma::kMostKeys>
cudaError_t run_forward(AttentionJob job, cudaStream_t stream) {
  constexpr int kSharedBytes = KeyWalk<Mma, Mma::kForwardRows, kKeys>::kSharedBytes;
  if constexpr (kSharedBytes > kLikeRtx.shared_bytes && kKeys > Mma::kFewestKeys) {
    if (kSharedBytes > job.device.shared_bytes)
      return run_forward<Mma, Mma::kFewestKeys>(job, stream);
  }
  job.cut_into_strips(Mma::kForwardRows);
  typename Mma::Sources sources;
  GPUOPS_TRY(sources.describe(job));
  return launch(attend_strips<Mma, kKeys>, {job.strips, kForwardThreads<Mma>, kSharedBytes}, stream,
                job, sources);
}

}  // namespace gpuops
