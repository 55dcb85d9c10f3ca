#pragma once

#include "kernels/scatter/entries.cuh"

namespace gpuops {

// Sorts the entries unless they are in order already, and zeroes the rows that none will write.
template <class Offset>
cudaError_t put_in_order(const ScatterJob& job, const RowLayout& layout, Entries<Offset>& entries,
                         Scratch& scratch);

}  // namespace gpuops
