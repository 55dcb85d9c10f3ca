#include "kernels/scatter/scatter.h"

#include "core/status.h"
#include "kernels/scatter/job.h"
#include "kernels/scatter/reductions.cuh"

namespace gpuops::scatter {

cudaError_t launch_scatter(const Problem& problem, std::optional<Strategy> strategy,
                           Scratch scratch, cudaStream_t stream) {
  const auto empty_value = dispatch_reduction(problem, [](auto reduction) {
    return Pack<kVectorBytes>::splat(to_pack(reduction.empty()));
  });
  const Job job{problem, stream, empty_value};
  // The two are one buffer where XLA could let the output overwrite the operand.
  if (job.has_operand() && job.operand != job.out.data) {
    GPUOPS_TRY(cudaMemcpyAsync(job.out.data, job.operand, job.out.bytes(), cudaMemcpyDeviceToDevice,
                               stream));
  }
  if (!strategy) return job.has_operand() ? cudaSuccess : job.clear_output();
  switch (*strategy) {
    case kTable:
      return reduce_in_tables(job, scratch);
    case kPartition:
      return reduce_partitioned(job, scratch);
    case kFew:
      return reduce_few_entries(job);
    case kBags:
      return sum_bags(job);
    case kWinners:
      return write_winners(job, scratch);
    case kDirect:
      return write_directly(job);
    default:
      return reduce_runs(job, /*sorts=*/*strategy == kSort, scratch);
  }
}

}  // namespace gpuops::scatter
