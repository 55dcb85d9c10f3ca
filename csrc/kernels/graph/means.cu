#include "kernels/graph/aggregate.cuh"

namespace gpuops::graph {

cudaError_t sum_and_count_messages(const Aggregation& problem, Scratch scratch,
                                   cudaStream_t stream) {
  return aggregate_weighted<CountedSum>(problem, scratch, stream);
}

}  // namespace gpuops::graph
