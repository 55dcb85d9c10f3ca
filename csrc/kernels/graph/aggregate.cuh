// Chooses and launches the kernel for one combiner. Each combiner is instantiated in a file of its
// own, so that they compile in parallel.
#pragma once

#include "kernels/graph/messages.cuh"
#include "kernels/graph/narrow_messages.cuh"
#include "kernels/graph/plan.h"
#include "kernels/scatter/combine_partials.cuh"
#include "kernels/scatter/runs.cuh"

namespace gpuops::graph {

template <class Terms>
cudaError_t launch_messages(const Aggregation& problem, Scratch scratch, cudaStream_t stream,
                            int fewest_lanes = 1) {
  using T = typename Terms::T;
  const Terms terms(problem);
  const int per_lane = scatter::columns_per_lane<T>(Terms::kColumns);
  const Shape features = problem.edges.features.shape;
  const int64_t row_bytes = terms.width * sizeof(T);
  const int64_t pass_bytes =
      bytes_per_pass(features.leading(kRowAxis).count(), row_bytes, terms.edges.count());
  const bool takes_passes = pass_bytes < row_bytes;
  const int most_lanes =
      takes_passes ? min<int64_t>(pass_bytes / (per_lane * sizeof(T)), kWarpSize) : kWarpSize;
  const scatter::RunSizes sizes{.entries = terms.edges.count(),
                                .batches = 1,
                                .width = terms.width,
                                .outputs = problem.values.shape.count(),
                                .strips = {terms.width, per_lane, fewest_lanes, most_lanes},
                                .strips_take_turns = takes_passes};
  return scatter::launch_runs(terms, sizes, scratch, stream);
}

// Gives the rows that no edge reaches their empty value, and a count of 0.
cudaError_t clear_unreached(const Aggregation& problem, Pack<kVectorBytes> empty, bool has_messages,
                            cudaStream_t stream);

template <class Policy, Weights kWeights, bool kHasTies = false>
cudaError_t aggregate_with(const Aggregation& problem, Scratch scratch, cudaStream_t stream) {
  using T = typename Policy::Term;
  const auto empty = Policy(problem.combiner).empty();
  const bool is_wide = problem.values.dtype.bytes > int(sizeof(T));
  const auto pattern = is_wide ? Pack<kVectorBytes>::splat(to_pack(empty))
                               : Pack<kVectorBytes>::splat(to_pack(T(empty)));
  // Without features every edge is padding, and there is no row 0 for it to read.
  const bool has_messages =
      problem.edges.receivers.bytes() > 0 && problem.edges.features.bytes() > 0;
  if (problem.fills_empty_rows) GPUOPS_TRY(clear_unreached(problem, pattern, has_messages, stream));
  if (!has_messages) return cudaSuccess;

  const int64_t width = problem.values.shape.stride(kRowAxis);
  const int64_t per_weight = problem.weights ? width / problem.weights->shape.stride(kRowAxis) : 1;
  if constexpr (!kHasTies) {
    if (width == 1) return launch_messages<NarrowMessages<Policy, 1>>(problem, scratch, stream);
    // Doubles would need too much shared memory.
    if constexpr (sizeof(T) < 8) {
      const bool has_heads = per_weight != 1 && per_weight != width;
      if (!has_heads) {
        if (width <= 4)
          return launch_messages<NarrowMessages<Policy, 4>>(problem, scratch, stream, 4);
        if (width <= 8)
          return launch_messages<NarrowMessages<Policy, 8>>(problem, scratch, stream, 8);
      }
    }
  }
  // A lane's vector must not straddle two heads that have a weight each.
  const bool has_vectors = (per_weight == 1 ? width : per_weight) * sizeof(T) % kVectorBytes == 0;
  return has_vectors ? launch_messages<Messages<Policy, Columns::kVector, kWeights, kHasTies>>(
                           problem, scratch, stream)
                     : launch_messages<Messages<Policy, Columns::kStrided, kWeights, kHasTies>>(
                           problem, scratch, stream);
}

template <template <class> class Policy, bool kHasTies = false>
cudaError_t aggregate_weighted(const Aggregation& problem, Scratch scratch, cudaStream_t stream) {
  return dispatch_float(problem.edges.features.dtype, [&]<class T>(T) {
    return problem.weights && problem.weights->shape.stride(kRowAxis) > 1
               ? aggregate_with<Policy<T>, Weights::kPerColumn, kHasTies>(problem, scratch, stream)
               : aggregate_with<Policy<T>, Weights::kPerEdge, kHasTies>(problem, scratch, stream);
  });
}

cudaError_t sum_messages(const Aggregation& problem, Scratch scratch, cudaStream_t stream);
cudaError_t sum_and_count_messages(const Aggregation& problem, Scratch scratch,
                                   cudaStream_t stream);
cudaError_t find_extrema(const Aggregation& problem, Scratch scratch, cudaStream_t stream);

}  // namespace gpuops::graph
