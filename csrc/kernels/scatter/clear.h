// Gives the rows of an output that no entry names their empty value.
#pragma once

#include <cuda_runtime_api.h>

#include "core/geometry.h"
#include "core/pack.h"

namespace gpuops::scatter {

struct Cleared {
  std::byte* data;
  int64_t bytes;
  Pack<kVectorBytes> value;  // One element, repeated.
};

cudaError_t clear_all(const Cleared& out, cudaStream_t stream);

// Whether `clear_unnamed` would search for the rows, because that is faster than clearing them all.
bool is_worth_searching(int64_t out_bytes, int64_t row_bytes, int64_t key_count);

// Clears at least the rows that are absent from `keys`. If the keys are not sorted, it only clears
// more than it needs to.
template <class Key>
cudaError_t clear_unnamed(const Cleared& out, int64_t row_bytes, const Key* keys, int64_t count,
                          cudaStream_t stream);

}  // namespace gpuops::scatter
