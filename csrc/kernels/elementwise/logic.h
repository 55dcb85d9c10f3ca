// Elementwise operations with a bool on one side. `out` is the broadcast of the inputs.
#pragma once

#include <cuda_runtime_api.h>

#include "core/array.h"
#include "core/truth.h"

namespace gpuops::elementwise {

// The values are stored in exported programs.
enum class Logic : int64_t { kAnd = 0, kOr = 1, kXor = 2 };

cudaError_t logical(Logic logic, const Array& a, const Array& b, const Array& out,
                    cudaStream_t stream);

cudaError_t where(const Array& condition, const Array& x, const Array& y, const Array& out,
                  cudaStream_t stream);

// `x` where the condition is true and where it is false, with zeros elsewhere.
cudaError_t where_split(const Array& condition, const Array& x, const Array& if_true,
                        const Array& if_false, cudaStream_t stream);

cudaError_t to_bool(const Array& x, Truth truth, const Array& out, cudaStream_t stream);

// `one` is the output's value for true, repeated to the width of a vector.
cudaError_t from_bool(const Array& x, Pack<kVectorBytes> one, const Array& out,
                      cudaStream_t stream);

}  // namespace gpuops::elementwise
