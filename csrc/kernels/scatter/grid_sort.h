// A radix sort in one launch, for counts at which the dozen launches of CUB's would be much of its
// time. All blocks are resident, and wait for each other between the steps of a pass.
#pragma once

#include "kernels/scatter/sort.cuh"

namespace gpuops {

// Past this count CUB's is faster, on an H100.
inline constexpr int64_t kMostSortedInGrid = 2 << 20;

cudaError_t sort_in_grid(const Sort<uint32_t, uint32_t>& sort, Pairs<uint32_t, uint32_t>& sorted,
                         Scratch& scratch, cudaStream_t stream);

}  // namespace gpuops
