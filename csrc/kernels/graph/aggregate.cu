#include "kernels/graph/aggregate.cuh"

#include "kernels/scatter/clear.h"

namespace gpuops::graph {

cudaError_t clear_unreached(const Aggregation& problem, Pack<kVectorBytes> empty, bool has_messages,
                            cudaStream_t stream) {
  const Array& receivers = problem.edges.receivers;
  const auto clear = [&](const Array& out, Pack<kVectorBytes> value) {
    const scatter::Cleared cleared{out.data, out.bytes(), value};
    if (!has_messages || out.shape.leading(kRowAxis + 1).count() > 1)
      return scatter::clear_all(cleared, stream);
    return scatter::clear_unnamed(cleared, out.shape.stride(kRowAxis) * out.dtype.bytes,
                                  elements_of<uint32_t>(receivers), receivers.shape.count(),
                                  stream);
  };
  if (problem.counts) GPUOPS_TRY(clear(*problem.counts, {}));
  return clear(problem.values, empty);
}

cudaError_t aggregate(const Aggregation& problem, Scratch scratch, cudaStream_t stream) {
  switch (problem.combiner) {
    case Combiner::kSum:
      if (!problem.counts) return sum_messages(problem, scratch, stream);
      [[fallthrough]];
    case Combiner::kMean:
      return sum_and_count_messages(problem, scratch, stream);
    case Combiner::kSoftmax:
      return dispatch_float(problem.edges.features.dtype, [&]<class T>(T) {
        return aggregate_with<SoftmaxTotal<T>, Weights::kNone>(problem, scratch, stream);
      });
    default:
      return find_extrema(problem, scratch, stream);
  }
}

}  // namespace gpuops::graph
