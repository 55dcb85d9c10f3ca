#pragma once

#include <vector>

#include "core/layout.h"
#include "kernels/scatter/scatter.h"

namespace gpuops {

enum ScatterOperand { kOut, kIndex, kUpdate, kSource, kWeight, kOperands };

// A scatter over real elements: a complex one counts as an innermost axis of two.
struct ScatterJob : Scatter {
  using Axis = Layout<kOperands>::Axis;

  // Of the terms, innermost first. The output's stride is 0 along those that are summed.
  std::vector<Axis> axes;
  int indexed_axis;     // In `axes`.
  DType dtype;          // Of the terms.
  int64_t step;         // In the output, from one position of the indexed axis to the next.
  int64_t source_step;  // The same in `updates`, for weighted rows.
  cudaStream_t stream;

  Indices positions() const { return Indices(indices, out.shape[axis], mode); }
  int64_t out_elements() const {
    return out.shape.count() * (out.dtype.kind == Kind::kComplex ? 2 : 1);
  }
  bool is_presorted() const { return method >= ScatterMethod::kPresorted; }
  bool accumulates() const { return operand != nullptr; }

  cudaError_t zero_out() const { return cudaMemsetAsync(out.data, 0, out.bytes(), stream); }
};

cudaError_t scatter_in_table(const ScatterJob& job, Scratch scratch);
cudaError_t scatter_partitioned(const ScatterJob& job, Scratch scratch);
cudaError_t scatter_rows(const ScatterJob& job, Scratch scratch);

}  // namespace gpuops
