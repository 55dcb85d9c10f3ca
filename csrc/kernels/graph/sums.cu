#include "kernels/graph/aggregate.cuh"

namespace gpuops::graph {

cudaError_t sum_messages(const Aggregation& problem, Scratch scratch, cudaStream_t stream) {
  return problem.edges.ties ? aggregate_weighted<Sum, true>(problem, scratch, stream)
                            : aggregate_weighted<Sum>(problem, scratch, stream);
}

}  // namespace gpuops::graph
