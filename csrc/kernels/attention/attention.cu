#include "kernels/attention/paths.cuh"

namespace gpuops {
namespace {

// Calls f(path) with the best path for this GPU.
template <class F>
cudaError_t dispatch_path(const Attention& problem, F f) {
#ifdef GPUOPS_HAS_HOPPER
  // The copy engine takes no empty array.
  const bool has_rows = problem.key.bytes() > 0 && problem.positions.bytes() > 0;
  // One step of narrow heads is all latency, which two portable blocks hide better than one.
  const bool is_one_step =
      std::max({problem.query.shape[2], problem.key.shape[2], problem.key.shape[0]}) <= 64;
  if (has_rows && !is_one_step && problem.device.compute_capability == 90)
    return f(AttentionKernels<WarpgroupMma>{});
#endif
  return f(AttentionKernels<WarpMma>{});
}

template <class F>
cudaError_t run(const Attention& problem, const Attended& saved, const Array& cotangent,
                Shape whole, F f) {
  const AttentionJob job(problem, saved, cotangent, whole);
  if (job.strips > INT_MAX / 2 || !job.batch_layout(problem, saved, cotangent, whole).fits())
    return cudaErrorNotSupported;
  return dispatch_path(problem, [&](auto path) { return f(path, job); });
}

}  // namespace

cudaError_t attend(const Attention& problem, const Attended& result, cudaStream_t stream) {
  return run(problem, result, {}, result.out.shape, [&](auto path, const AttentionJob& job) {
    return path.forward(job, result.out.dtype, stream);
  });
}

cudaError_t attention_gradients(const Attention& problem, const Attended& saved,
                                const Array& cotangent, const AttentionGradients& gradients,
                                int columns, Scratch scratch, cudaStream_t stream) {
  return run(problem, saved, cotangent, gradients.query.shape,
             [&](auto path, const AttentionJob& job) {
               return path.backward(job, gradients, columns, scratch, stream);
             });
}

}  // namespace gpuops
