// A stable sort of ids as a call of its own, so that several reductions can share it.
#pragma once

#include <cuda_runtime_api.h>

#include "core/indices.h"
#include "core/scratch.h"

namespace gpuops::scatter {

// Sorts each row of `ids` by the position in an axis of this `size` that an id names. `sorted` gets
// the positions, with -1 at the end for dropped ids, and `order` where in its row each came from.
// Several rows need 32-bit ids and Mode::kDrop.
cudaError_t group_ids(const Array& ids, int64_t size, Mode mode, const Array& sorted,
                      const Array& order, Scratch scratch, cudaStream_t stream);

}  // namespace gpuops::scatter
