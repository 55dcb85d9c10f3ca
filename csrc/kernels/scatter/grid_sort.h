// A radix sort in one launch, for counts at which the dozen launches of CUB's would be much of its
// time.
//
// The entries are cut into shares, about one for each multiprocessor, and all shares finish a step
// before any starts the next. A cooperative launch could give each its own block, but would wait
// until other streams had left the whole GPU, and is not allowed everywhere. So blocks claim shares
// once they run, and one that is done with its first claims any that are left. Whatever a block
// waits for is then in the hands of a running block.
#pragma once

#include "kernels/scatter/sort.cuh"

namespace gpuops::scatter {

cudaError_t sort_in_grid(const Sort<uint32_t, uint32_t>& sort, Pairs<uint32_t, uint32_t>& sorted,
                         SortSpace space, cudaStream_t stream);

}  // namespace gpuops::scatter
