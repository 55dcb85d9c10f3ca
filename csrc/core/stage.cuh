#pragma once

#include <cuda_pipeline_primitives.h>

#include "core/source.h"

namespace gpuops {

// Starts copying the aligned vector at `offset` to shared memory, as far as the array reaches.
template <class Offset>
__device__ void stage_vector(std::byte* to, const Source<Offset>& source, Offset offset) {
  const Offset left = source.bytes() - offset;
  if (left >= kVectorBytes) {
    __pipeline_memcpy_async(to, source.data() + offset, kVectorBytes);
  } else {
    source.template load_up_to<kVectorBytes>(offset, left).write(to);
  }
}

}  // namespace gpuops
