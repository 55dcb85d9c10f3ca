#include "kernels/graph/aggregate.cuh"

namespace gpuops::graph {

cudaError_t find_extrema(const Aggregation& problem, Scratch scratch, cudaStream_t stream) {
  return aggregate_weighted<Extremum>(problem, scratch, stream);
}

}  // namespace gpuops::graph
