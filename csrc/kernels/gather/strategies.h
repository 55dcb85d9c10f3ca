#pragma once

#include <cuda_runtime_api.h>

#include "core/indices.h"
#include "core/layout.h"

namespace gpuops::gather {

// A gather of items: the contiguous bytes that one index selects.
struct GatherJob {
  static constexpr int kData = 0, kIndex = 1;

  Array data, index_array, out;
  Indices indices;
  Layout<2> items;  // To a byte of `data` at position 0 of the axis, and to an index.
  int64_t item_bytes;
  int64_t step_bytes;  // From one position of the axis to the next.
  Pack<kVectorBytes> fill;
  cudaStream_t stream;

  Layout<2>::Axis outermost() const { return items[max(items.rank() - 1, 0)]; }
  bool repeats_indices() const { return outermost().size > 1 && outermost().strides[kIndex] == 0; }

  template <class F>
  cudaError_t with_offset(F&& f) const {
    return dispatch_offset({data.bytes(), index_array.bytes(), out.bytes()}, f);
  }
};

// Items of a vector or more, at any alignment.
cudaError_t gather_rows(const GatherJob& job);

// Narrow items along the last axis, looked up in a copy of that axis in shared memory.
bool suits_staging(const GatherJob& job);
cudaError_t gather_staged(const GatherJob& job);

// Any items, read one aligned unit at a time.
cudaError_t gather_units(const GatherJob& job);

}  // namespace gpuops::gather
