#include "kernels/scatter/scatter.h"

#include "core/status.h"
#include "kernels/scatter/strategies.h"

namespace gpuops {
namespace {

ScatterJob describe(const Scatter& scatter, cudaStream_t stream) {
  const bool is_complex = scatter.out.dtype.kind == Kind::kComplex;
  const int parts = is_complex ? 2 : 1;
  const Shape out = scatter.out.shape, indices = scatter.indices.shape;
  const Shape updates = scatter.updates.shape;
  const Shape sources = scatter.weighted ? scatter.weighted->sources.shape : Shape{};
  const Shape weights = scatter.weighted ? scatter.weighted->weights.shape : Shape{};

  ScatterJob job{scatter};
  if (is_complex) job.axes.push_back({2, {1, 0, 1, 0, 0}});
  for (int axis = 0; axis < out.rank(); ++axis) {
    const bool is_indexed = axis == scatter.axis, is_looked_up = is_indexed && scatter.weighted;
    if (is_indexed) job.indexed_axis = job.axes.size();
    job.axes.push_back(
        {broadcast_size({is_indexed ? 1 : out[axis], indices[axis],
                         is_looked_up ? 1 : updates[axis], sources[axis], weights[axis]}),
         {is_indexed ? 0 : out.broadcast_stride(axis) * parts, indices.broadcast_stride(axis),
          is_looked_up ? 0 : updates.broadcast_stride(axis) * parts, sources.broadcast_stride(axis),
          weights.broadcast_stride(axis)}});
  }
  job.dtype = is_complex ? DType{Kind::kFloat, scatter.out.dtype.bytes / 2} : scatter.updates.dtype;
  job.step = out.stride(scatter.axis) * parts;
  job.source_step = updates.stride(scatter.axis) * parts;
  job.stream = stream;
  return job;
}

}  // namespace

cudaError_t scatter_add(const Scatter& scatter, Scratch scratch, cudaStream_t stream) {
  const ScatterJob job = describe(scatter, stream);
  if (job.accumulates() && job.operand != job.out.data) {
    GPUOPS_TRY(cudaMemcpyAsync(job.out.data, job.operand, job.out.bytes(), cudaMemcpyDeviceToDevice,
                               stream));
  }
  if (std::ranges::any_of(job.axes, [](const auto& axis) { return axis.size == 0; })) {
    return job.accumulates() ? cudaSuccess : job.zero_out();
  }
  switch (job.method) {
    case ScatterMethod::kTable:
      return scatter_in_table(job, scratch);
    case ScatterMethod::kPartition:
      return scatter_partitioned(job, scratch);
    default:
      return scatter_rows(job, scratch);
  }
}

}  // namespace gpuops
