#include "kernels/scatter/scatter.h"

#include "core/launch.cuh"
#include "kernels/scatter/job.h"
#include "kernels/scatter/reductions.cuh"

namespace gpuops::scatter {
namespace {

__global__ void __launch_bounds__(kBlockThreads)
    fill(std::byte* out, uint64_t bytes, Pack<kVectorBytes> value) {
  const uint64_t at = FlatTiling<1>::item<uint64_t>(blockIdx.x, threadIdx.x, 0) * kVectorBytes;
  if (at < bytes) value.store_up_to(out + at, bytes - at);
}

}  // namespace

cudaError_t Job::clear_output() const {
  if (std::ranges::all_of(empty_value.words, [](uint32_t word) { return word == 0; }))
    return cudaMemsetAsync(out.data, 0, out.bytes(), stream);
  return launch(fill, {FlatTiling<1>::blocks(ceil_div(out.bytes(), kVectorBytes))}, stream,
                out.data, out.bytes(), empty_value);
}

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
    default:
      return reduce_runs(job, /*sorts=*/*strategy == kSort, scratch);
  }
}

}  // namespace gpuops::scatter
