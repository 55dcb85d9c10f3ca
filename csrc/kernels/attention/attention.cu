#include "kernels/attention/paths.cuh"

namespace gpuops::attention {
namespace {

// Calls f(kernels, job) with the best kernels for the problem's device.
template <class F>
cudaError_t dispatch_path(const Problem& problem, F f) {
  const Job job(problem);
  if (job.query_tiles >= kMaxQueryTiles || !Job::batch_layout(problem).fits())
    return cudaErrorNotSupported;
#ifdef GPUOPS_HAS_HOPPER
  // TMA cannot describe an empty array.
  const bool has_rows =
      problem.tensors[kKey].bytes() > 0 && problem.tensors[kPositions].bytes() > 0;
  // So small a problem is all latency, which two portable blocks hide better than one of Hopper's.
  const Sizes sizes = problem.sizes();
  const bool is_one_step = std::max({sizes.queries, sizes.keys, sizes.head_size}) <= 64;
  if (has_rows && !is_one_step && problem.device.compute_capability == 90)
    return f(Kernels<WarpgroupMma>{}, job);
#endif
  return f(Kernels<WarpMma>{}, job);
}

}  // namespace

cudaError_t attend(const Problem& problem, cudaStream_t stream) {
  return dispatch_path(problem,
                       [&](auto kernels, const Job& job) { return kernels.forward(job, stream); });
}

cudaError_t differentiate(const Problem& problem, const Backward& backward, Scratch scratch,
                          cudaStream_t stream) {
  return dispatch_path(problem, [&](auto kernels, const Job& job) {
    return kernels.backward(job, backward, scratch, stream);
  });
}

}  // namespace gpuops::attention
