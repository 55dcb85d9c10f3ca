#pragma once

#include <cuda_runtime_api.h>

#include "core/array.h"
#include "core/geometry.h"
#include "core/pack.h"

namespace gpuops::bag {

// out[..., e, 0] = a[..., a_rows[..., e, 0], :] . b[..., b_rows[..., e, 0], :], in the type that
// the floats `a` and `b` are summed in; leading axes broadcast. A row past the end of `a` reads
// `fill`. Any other row outside its array gives 0.
cudaError_t row_dots(const Array& a, const Array& b, const Array& a_rows, const Array& b_rows,
                     const Array& out, Pack<kVectorBytes> fill, cudaStream_t stream);

}  // namespace gpuops::bag
