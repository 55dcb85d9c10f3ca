// A scatter on its way to the kernels, and the entry point of each strategy.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/scatter/clear.h"
#include "kernels/scatter/geometry.h"

namespace gpuops::scatter {

struct Job : Problem {
  cudaStream_t stream;
  // What an element holds if no term reaches it and there is no operand, repeated to a vector.
  Pack<kVectorBytes> empty_value;

  Indices positions() const { return Indices(indices, axis_size(), mode); }
  bool has_operand() const { return operand != nullptr; }

  Cleared cleared() const { return {out.data, out.bytes(), empty_value}; }
  cudaError_t clear_output() const { return clear_all(cleared(), stream); }
};

cudaError_t reduce_in_tables(const Job& job, Scratch scratch);
cudaError_t reduce_partitioned(const Job& job, Scratch scratch);
cudaError_t reduce_runs(const Job& job, bool sorts, Scratch scratch);
cudaError_t reduce_few_entries(const Job& job);
cudaError_t sum_bags(const Job& job);
cudaError_t write_directly(const Job& job);
cudaError_t write_winners(const Job& job, Scratch scratch);

}  // namespace gpuops::scatter
